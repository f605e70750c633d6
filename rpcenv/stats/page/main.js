// Asks for the snapshot, and tells what is wrong.
const mostTroubles = 5, lossSeconds = 60, patienceSeconds = 1.5, mostBytesPerSecond = 500e3;
let latest, answeredAt;
let isSilent = false, hasMissedData = false, hasEnded = false;
let restartedAt;
let announced = new Set();

// Each has a key that lasts as long as it does.
function troublesOf({endpoints, peers, lastDisconnects}) {
  const trouble = (key, tone, name, text) => ({key, tone, name, text});
  const connected = new Set(peers.map(p => p.peer.id));
  const losses = lastDisconnects.filter(d => d.code === 'peer_lost' && d.ageSeconds < lossSeconds && !connected.has(d.peer.id));
  return [
    ...endpoints.filter(e => e.isStuck).map(e => trouble('stuck ' + e.name, 'stuck', e.name,
      `is stuck: it has been running ${e.running[0].what} for ${time(e.running[0].ageSeconds)}, on thread ` +
      `${e.running[0].threadId} of process ${e.running[0].processId}, with ${counted(e.queuedMessages, 'message')} queued.`)),
    ...endpoints.filter(e => e.isFull).map(e => trouble('full ' + e.name, 'full', e.name,
      `is full: ${bytes(e.queuedBytes)} are queued, with ${counted(e.waitingSenders, 'sender')} waiting for room.`)),
    // A problem whose numbers alone have changed is the same one.
    ...endpoints.filter(e => e.status.problem).map(e => trouble(`problem ${e.name} ${e.status.problem.replace(/\d[\d.,]*/g, '')}`,
      'stuck', nameOf(e), `reports: ${e.status.problem}`)),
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
  const outcome = latest?.endpoints.find(e => e.status.outcome)?.status.outcome ?? (hasEnded ? 'ended' : '');
  const [tone, state, mark] = isSilent ? ['stuck', 'no answer', '(no answer) ']
    : outcome ? [troubles.length ? 'stuck' : 'plain', outcome, `(${outcome}) `]
    : troubles.length ? ['stuck', counted(troubles.length, 'problem'), `(${troubles.length}) `] : ['good', 'healthy', ''];
  document.body.classList.toggle('gone', isSilent);
  document.title = `${mark}${name} · rpcenv`;
  update($('#state'), [badge(tone, state)]);

  const since = answeredAt ? ` These figures are from ${answeredAt.toLocaleTimeString()}.` : '';
  const notices = [
    isSilent && {key: 'silence', tone: 'stuck', name, text: 'has gone, or does not answer.' + since},
    hasEnded && {key: 'end', tone: 'plain', name, text: 'has shut down.' + since},
    restartedAt && !hasEnded && {key: 'restart ' + latest.self.id, tone: 'plain', name,
      text: `has restarted: this is a new process, first seen at ${restartedAt.toLocaleTimeString()}.`},
  ];
  drawTroubles([...notices.filter(Boolean), ...troubles]);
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
  if (hasEnded) return;
  isSilent = hasMissedData = true;
  addGap();
  steadily(drawState);
  drawCharts();
}

function onSnapshot(fresh, isLast) {
  const isSameEnv = latest?.self.id === fresh.self.id;
  if (isSameEnv && hasEnded) return;
  // The page itself may have been asleep.
  const isNext = !hasMissedData && fresh.uptimeSeconds - latest?.uptimeSeconds < 15;
  if (!isSameEnv) [points.length, restartedAt] = [0, latest && new Date()];
  else if (!isLast) isNext ? addPoint(latest, fresh) : addGap();
  [latest, answeredAt, isSilent, hasMissedData, hasEnded] = [fresh, new Date(), false, false, isLast];
  steadily(draw);
}

// One request waits for the env's end, which may come between two refreshes. A browser has only six connections to a
// server, so where it has locks, one tab waits for all.
const tabs = new BroadcastChannel('last snapshot');
tabs.onmessage = ({data}) => onSnapshot(data, true);
let isAwaitingEnd = false;
async function awaitEnd() {
  const wait = async () => {
    const last = await fetch('last.json').then(response => response.json()).catch(() => null);
    if (last) tabs.postMessage(last), onSnapshot(last, true);
  };
  isAwaitingEnd = true;
  await (navigator.locks?.request('last snapshot', wait) ?? wait());
  isAwaitingEnd = false;
}

// A large snapshot is asked for less often, so that it takes little of the env's time. In between, /healthz shows life.
let nextSnapshot = 0;
async function refresh() {
  const wantsSnapshot = isSilent || hasEnded || clock() >= nextSnapshot;
  const watch = setInterval(onSilence, 1000 * patienceSeconds);
  const text = await fetch(wantsSnapshot ? 'status.json' : 'healthz', {signal: AbortSignal.timeout(30000)})
    .then(response => response.ok || !wantsSnapshot ? response.text() : '').catch(() => '');
  clearInterval(watch);
  setTimeout(refresh, 1000);
  if (!text) return onSilence();
  if (!isAwaitingEnd) awaitEnd();
  if (!wantsSnapshot) return;
  nextSnapshot = clock() + Math.min(9, text.length / mostBytesPerSecond);
  onSnapshot(JSON.parse(text), false);
}

addEventListener('input', ({target}) => {
  filters.set(target.name, target.value);
  steadily(draw);
});
refresh();
