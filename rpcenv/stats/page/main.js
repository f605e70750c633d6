// Asks for the snapshot, and tells what is wrong.
const mostTroubles = 5, lossSeconds = 60, patienceSeconds = 1.5;
let latest, answeredAt;
let isSilent = false, hasMissedData = false;
let announced = new Set();

// Each has a key that lasts as long as it does.
function troublesOf({endpoints, peers, lastDisconnects}) {
  const trouble = (key, tone, name, text) => ({key, tone, name, text});
  const connected = new Set(peers.map(p => p.peer.id));
  const losses = lastDisconnects.filter(d => d.code === 'peer_lost' && d.ageSeconds < lossSeconds && !connected.has(d.peer.id));
  return [
    ...endpoints.filter(e => e.isStuck).map(e => trouble('stuck ' + e.name, 'stuck', e.name,
      `is stuck: it has been running ${e.running[0].what} for ${time(e.running[0].ageSeconds)}, with ${counted(e.queuedMessages, 'message')} queued.`)),
    ...endpoints.filter(e => e.isFull).map(e => trouble('full ' + e.name, 'full', e.name,
      `is full: ${bytes(e.queuedBytes)} are queued, with ${counted(e.waitingSenders, 'sender')} waiting for room.`)),
    // A problem whose numbers alone have changed is the same one.
    ...endpoints.filter(e => e.status.problem).map(e => trouble(`problem ${e.name} ${e.status.problem.replace(/\d[\d.,]*/g, '')}`,
      'stuck', e.name, `reports: ${e.status.problem}`)),
    ...peers.filter(p => p.hasMissedPing).map(p => trouble('silent ' + p.peer.id, 'stuck', p.peer.name,
      `at ${addressOf(p.peer)} has missed a ping: it was last heard ${time(p.lastHeardSeconds)} ago.`)),
    ...peers.filter(isSlow).map(p => trouble('slow ' + p.peer.id, 'stuck', p.peer.name,
      `at ${addressOf(p.peer)} has not answered an ask to ${p.oldestAskEndpoint} for ${time(p.oldestAskAgeSeconds)}.`)),
    ...losses.map(d => trouble('lost ' + d.peer.id, 'full', d.peer.name, `was lost ${time(d.ageSeconds)} ago: ${d.why.split(': ').at(-1)}.`)),
  ];
}

// The lines change as their ages grow, so a screen reader is told apart from them, and of new ones only.
function drawTroubles(troubles) {
  const line = ({key, tone, name, text}) => keyed(key, element('div', tone, element('b', '', element('bdi', '', name)), ' ' + text));
  const more = troubles.length - mostTroubles;
  update($('#troubles'), [...troubles.slice(0, mostTroubles).map(line),
    ...more > 0 ? [keyed('more', element('div', 'plain', `And ${count(more)} more.`))] : []]);
  const news = troubles.filter(({key}) => !announced.has(key)).slice(0, mostTroubles);
  if (news.length) $('#alert').replaceChildren(news.map(({name, text}) => `${name} ${text}`).join(' '));
  announced = new Set(troubles.map(({key}) => key));
}

function drawState() {
  const troubles = latest ? troublesOf(latest) : [], name = latest?.self.name ?? 'The env';
  const since = answeredAt ? ` These figures are from ${answeredAt.toLocaleTimeString()}.` : '';
  const silence = {key: 'silence', tone: 'stuck', name, text: 'has gone, or does not answer.' + since};
  const [tone, state, mark] = isSilent ? ['stuck', 'no answer', '(no answer) ']
    : troubles.length ? ['stuck', counted(troubles.length, 'problem'), `(${troubles.length}) `] : ['good', 'healthy', ''];
  document.body.classList.toggle('gone', isSilent);
  document.title = `${mark}${name} · rpcenv`;
  update($('#state'), [badge(tone, state)]);
  drawTroubles(isSilent ? [silence, ...troubles] : troubles);
}

function draw() {
  const {self, uptimeSeconds, sharedThreads, deadLetters, failedAsks, lateReplies, pendingAsks, disconnects} = latest;
  setText($('#name'), self.name);
  setText($('#about'), [self.address || 'client mode', 'rpcenv ' + self.version, 'up ' + time(uptimeSeconds),
    counted(sharedThreads, 'shared thread'), counted(pendingAsks, 'pending call')].join(' · '));
  const reasons = list => list.map(one => `${count(one.count)} ${one.reason}`).join(', ') || 'none';
  setText($('#totals'), [`Failed asks: ${reasons(failedAsks)}`, `Dead letters: ${reasons(deadLetters)}`,
    `Late replies: ${lateReplies || 'none'}`, `Disconnects: ${reasons(disconnects)}`,
    `Refused handshakes: ${latest.refusedHandshakes || 'none'}`].join(' · '));
  drawState();
  drawCharts();
  drawTables(latest);
}

function onSilence() {
  isSilent = hasMissedData = true;
  addGap();
  drawState();
  drawCharts();
}

function onSnapshot(fresh) {
  // The page itself may have been asleep.
  const isNext = !hasMissedData && fresh.uptimeSeconds - latest?.uptimeSeconds < 15;
  if (latest?.self.id !== fresh.self.id) points.length = 0;
  else isNext ? addPoint(latest, fresh) : addGap();
  [latest, answeredAt, isSilent, hasMissedData] = [fresh, new Date(), false, false];
  draw();
}

// A large snapshot is asked for less often, so that it takes little of the env's time. In between, /healthz shows life.
let nextSnapshot = 0;
async function refresh() {
  const began = clock(), wantsSnapshot = isSilent || began >= nextSnapshot;
  const watch = setInterval(onSilence, 1000 * patienceSeconds);
  const response = await fetch(wantsSnapshot ? 'status.json' : 'healthz', {signal: AbortSignal.timeout(30000)}).catch(() => null);
  const fresh = wantsSnapshot && await response?.json().catch(() => null);
  clearInterval(watch);
  setTimeout(refresh, 1000);
  if (wantsSnapshot ? !fresh : !response) return onSilence();
  if (!fresh) return;
  nextSnapshot = clock() + Math.min(9, 5 * (clock() - began));
  onSnapshot(fresh);
}

for (const id of Object.keys(tables)) $(`#${id} input`).oninput = () => latest && drawTable(id, latest);
refresh();
