// A few seconds of work for a C++ compiler.
#include <algorithm>
#include <array>
#include <future>
#include <iostream>
#include <map>
#include <regex>
#include <unordered_map>
#include <variant>

using Value = std::variant<long, double, std::string, std::vector<std::string>>;

template <int N> long tally(const std::string &text)
{
    std::map<std::string, Value> values;
    std::unordered_map<long, std::array<char, N>> seen;
    std::regex word("\\w{" + std::to_string(N) + "}");
    for (std::sregex_iterator at(text.begin(), text.end(), word), end; at != end; ++at) {
        values[at->str()] = static_cast<long>(at->position());
        seen[at->position()].fill(N);
    }
    std::vector<std::pair<std::string, Value>> sorted(values.begin(), values.end());
    std::stable_sort(sorted.begin(), sorted.end(),
                     [](const auto &a, const auto &b) { return a.second < b.second; });
    long rest = 0;
    if constexpr (N > 1)
        rest = std::async([&] { return tally<N - 1>(text); }).get();
    return rest + static_cast<long>(sorted.size() + seen.size());
}

int main(int, char **argv)
{
    std::cout << tally<6>(argv[0]) << '\n';
}
