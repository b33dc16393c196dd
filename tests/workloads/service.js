// What a web service does, for ever: JSON, regular expressions, sorting, hashing and compression.
const crypto = require("crypto");
const zlib = require("zlib");

function render(orders) {
  orders.sort((a, b) => a.name.localeCompare(b.name) || a.price - b.price);
  return orders.map((o) => `<li>${o.name.replace(/\d+/g, (n) => n * 2)}: ${o.price}</li>`).join("");
}

function serve(round) {
  const orders = Array.from({ length: 300 }, (_, i) => ({ name: `item ${i ^ round}`, price: i / 7 }));
  const page = render(JSON.parse(JSON.stringify(orders)));
  crypto.createHash("sha256").update(zlib.gzipSync(page)).digest("hex");
  setImmediate(serve, (round + 1) % 1000);
}

serve(0);
