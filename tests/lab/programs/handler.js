// A web server whose handler computes for a given time on every fourth request: handler.js MILLISECONDS
// A request under /hang/ computes for three seconds.
const milliseconds = Number(process.argv[2]);
let requests = 0;

function renderReport(forMilliseconds) {
  const end = Date.now() + forMilliseconds;
  let total = 0;
  while (Date.now() < end) for (let row = 0; row < 20000; row++) total += row % 7;
  return total;
}

function answer(path) {
  if (path.startsWith('/hang/')) return renderReport(3000);
  return ++requests % 4 ? 0 : renderReport(milliseconds);
}

require('http')
  .createServer((request, response) => response.end(String(answer(request.url))))
  .listen(8082);
