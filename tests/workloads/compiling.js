// Spends its time in hot(), while it compiles new functions for ever.
function hot(n) {
  let sum = 0;
  for (let i = 0; i < n; i++) sum = (sum * 31 + i) | 0;
  return sum;
}

function outer(round) {
  const fresh = new Function("hot", `return function fresh${round}(n) { return hot(n) + 1; }`)(hot);
  for (let i = 0; i < 200; i++) fresh(5000);
}

for (let round = 0; ; round++) outer(round);
