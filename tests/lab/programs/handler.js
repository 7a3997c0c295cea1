// A web server whose handler computes for a given time on every fourth request: handler.js MILLISECONDS
const milliseconds = Number(process.argv[2]);
let requests = 0;

function renderReport() {
  const end = Date.now() + milliseconds;
  let total = 0;
  while (Date.now() < end) for (let row = 0; row < 20000; row++) total += row % 7;
  return total;
}

require('http')
  .createServer((_, response) => response.end(String(++requests % 4 ? 0 : renderReport())))
  .listen(8082);
