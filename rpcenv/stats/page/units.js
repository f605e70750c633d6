// Figures as people read them.
function scaled(value, step, units) {
  let unit = 0;
  for (; value >= 999.5 && unit < units.length - 1; ++unit) value /= step;
  return Number(value.toPrecision(3)) + units[unit];
}
const count = n => n.toLocaleString('en', Number.isInteger(n) ? {} : {maximumSignificantDigits: 6});
const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;
const rate = n => scaled(n, 1000, ['', 'k', 'M']) + '/s';
const bytes = n => scaled(n, 1024, [' B', ' KiB', ' MiB', ' GiB', ' TiB']);
const byteRate = n => bytes(n) + '/s';
function time(s) {
  if (!s) return '–';
  if (s < 120) return scaled(s * 1e6, 1000, [' µs', ' ms', ' s']);
  return s < 7200 ? Math.round(s / 60) + ' min' : Number((s / 3600).toFixed(1)) + ' h';
}

const sum = (list, figure) => list.reduce((total, item) => total + figure(item), 0);
function quantile({boundsSeconds, counts}, fraction) {
  let rank = fraction * sum(counts, n => n), lower = 0;
  for (let i = 0; rank > 0 && i < boundsSeconds.length; lower = boundsSeconds[i++]) {
    if (rank <= counts[i]) return lower + (boundsSeconds[i] - lower) * rank / counts[i];
    rank -= counts[i];
  }
  return lower;
}
const spread = times => times.sumSeconds ? `${time(quantile(times, 0.5))} / ${time(quantile(times, 0.99))}` : '–';
const addressOf = peer => peer.address || peer.socketAddress;
