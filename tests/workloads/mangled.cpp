// A C++ method, called through a function that has a Rust symbol.
#include "workload.h"

namespace shape
{
template <typename T> struct Ring {
    FRAME static void spin(T ms)
    {
        burn(ms);
    }
};
} // namespace shape

FRAME void rust(double ms) __asm__("_ZN5shape4ring4area17h0123456789abcdefE");
void rust(double ms)
{
    shape::Ring<double>::spin(ms);
}

int main(int argc, char **argv)
{
    rust(duration_ms(argc, argv, 1));
}
