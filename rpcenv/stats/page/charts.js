// The last two minutes, from the differences between snapshots.
const chartSeconds = 120, seriesColours = ['first', 'second', 'third'];
const points = [];  // One with only a time is a gap.
let rates = new Map();  // By endpoint.
const clock = () => performance.now() / 1000;
const turnsOf = endpoint => endpoint.asks + endpoint.sends + endpoint.callbacks;
const handlersOf = ({endpoints}) => endpoints.flatMap(endpoint =>
  endpoint.handlers.map(one => ({...one, endpoint, key: JSON.stringify([endpoint.name, one.handler])})));

// A count that fell belongs to a new endpoint of the same name.
function addPoint(before, after) {
  const seconds = after.uptimeSeconds - before.uptimeSeconds;
  const riser = (itemsOf, keyOf) => {
    const earlier = new Map(itemsOf(before).map(item => [keyOf(item), item])), items = itemsOf(after);
    const rise = (item, figure) => {
      const from = earlier.has(keyOf(item)) ? figure(earlier.get(keyOf(item))) : 0;
      return from <= figure(item) ? figure(item) - from : figure(item);
    };
    const total = figure => sum(items, item => rise(item, figure));
    const quantiles = key => {
      const {boundsSeconds, counts} = items[0]?.[key] ?? {boundsSeconds: [], counts: []};
      const recent = {boundsSeconds, counts: counts.map((_, i) => total(item => item[key].counts[i]))};
      return [0.5, 0.99].map(fraction => quantile(recent, fraction) || undefined);
    };
    return {rise, total, quantiles};
  };
  const endpoints = riser(stats => stats.endpoints, e => e.name), handlers = riser(handlersOf, h => h.key);
  rates = new Map(after.endpoints.map(e => [e.name, endpoints.rise(e, turnsOf) / seconds]));
  points.push({
    at: clock(),
    work: ['asks', 'sends', 'callbacks'].map(key => endpoints.total(e => e[key]) / seconds),
    network: ['bytesReceived', 'bytesSent'].map(key => (after[key] - before[key]) / seconds),
    queue: endpoints.quantiles('queueTime'),
    answer: handlers.quantiles('answerTime'),
  });
}
function addGap() {
  points.push({at: clock()});
  rates = new Map();
}

const charts = [
  {key: 'work', title: 'Work handled', series: ['asks', 'sends', 'callbacks'], format: rate},
  {key: 'network', title: 'Network', series: ['in', 'out'], format: byteRate},
  {key: 'queue', title: 'Time in the inbox', series: ['p50', 'p99'], format: time},
  {key: 'answer', title: 'Time from request to answer', series: ['p50', 'p99'], format: time},
].map(chart => ({...chart, legend: element('div', 'legend dim'), canvas: element('canvas', '')}));
$('#charts').append(...charts.map(c => element('section', 'card', element('h2', '', c.title), c.legend, c.canvas)));

function drawChart({key, series, format, legend, canvas}, now) {
  const colour = name => getComputedStyle(document.body).getPropertyValue('--' + name);
  const last = points.at(-1)?.[key];
  update(legend, series.map((name, i) => element('span', '', element('b', seriesColours[i], last ? format(last[i]) : '–'), name)));
  const width = canvas.clientWidth, height = canvas.clientHeight, top = 16, bottom = height - 16;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext('2d');
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.fillStyle = colour('line');
  for (const y of [top, (top + bottom) / 2, bottom]) pen.fillRect(0, y, width, 1);
  if (!points.length) return;
  const most = Math.max(0, ...points.flatMap(point => point[key] ?? []).filter(Boolean));
  const span = Math.max(10, now - points[0].at);
  Object.assign(pen, {fillStyle: colour('dim'), font: '11px system-ui, sans-serif', lineWidth: 2, lineJoin: 'round', lineCap: 'round'});
  if (most > 0) pen.fillText(format(most), 0, top - 5);
  pen.fillText(Math.round(span) + ' s ago', 0, height - 2);
  pen.fillText('now', width - pen.measureText('now').width, height - 2);
  for (const i of [...series.keys()].reverse()) {
    pen.strokeStyle = colour(seriesColours[i]);
    pen.beginPath();
    points.forEach((point, at) => {
      if (point[key]?.[i] === undefined) return;
      const x = (width - 2) * (1 - (now - point.at) / span), y = bottom - (bottom - top) * point[key][i] / (most || 1);
      if (points[at - 1]?.[key]?.[i] === undefined) pen.moveTo(x - 0.1, y);  // One alone is a dot.
      pen.lineTo(x, y);
    });
    pen.stroke();
  }
}

function drawCharts() {
  const now = clock();
  while (points[0]?.at < now - chartSeconds) points.shift();
  for (const chart of charts) drawChart(chart, now);
}
