//! Something for cargo to build: generic code, so that the compiler has work to do.
use std::collections::{BTreeMap, HashMap};
use std::io::stdin;

fn main() {
    let mut counts: HashMap<String, usize> = HashMap::new();
    for line in stdin().lines().flatten() {
        for word in line.split_whitespace() {
            *counts.entry(word.to_lowercase()).or_default() += 1;
        }
    }
    let mut by_count: BTreeMap<usize, Vec<String>> = BTreeMap::new();
    for (word, count) in counts {
        by_count.entry(count).or_default().push(word);
    }
    by_count.values_mut().for_each(|words| words.sort());
    println!("{by_count:#?}");
}
