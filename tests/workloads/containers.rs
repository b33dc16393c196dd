//! Generic code that rustc inlines many levels deep.
use std::collections::{BTreeMap, HashMap};

#[inline(never)]
fn churn(seed: u64) -> usize {
    let mut words: Vec<String> = (0..5000u64)
        .map(|i| format!("{:x}", i.wrapping_mul(seed | 1) % 997))
        .collect();
    words.sort();
    let mut counts: HashMap<&str, usize> = HashMap::new();
    for word in &words {
        *counts.entry(word).or_default() += 1;
    }
    let ordered: BTreeMap<_, _> = counts.into_iter().filter(|(_, n)| n % 2 == 1).collect();
    ordered.values().sum()
}

fn main() {
    for seed in 0.. {
        assert!(churn(seed) <= 5000);
    }
}
