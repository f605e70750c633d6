// The tables of the snapshot, and those that endpoints publish.
const mostRows = 100, longWaitSeconds = 10;
const isSlow = peer => peer.oldestAskAgeSeconds >= longWaitSeconds;
const running = ({running: [oldest, ...others]}) =>
  oldest ? `${oldest.what}, ${time(oldest.ageSeconds)}${others.length ? ` +${others.length}` : ''}` : '–';
const inbox = ({queuedBytes, byteLimit}) =>
  having(element('span', '', bytes(queuedBytes), bar(queuedBytes / byteLimit)), {title: 'of ' + bytes(byteLimit)});
const callbacksOf = endpoint => ({endpoint, key: endpoint.name, handler: {name: '(callbacks)', kind: 'callback'},
  calls: endpoint.callbacks, answerTime: endpoint.callbackTime});

// Each column is a heading, how to fill a cell, and its form: classes, a width in pixels, or both.
// Marks come in order of gravity.
const tables = {
  endpoints: {
    title: 'Endpoints',
    items: stats => stats.endpoints,
    key: e => e.name,
    marks: e => [e.isStuck && ['stuck', 'stuck'], e.isFull && ['full', 'full'], e.status.problem && ['stuck', 'problem'],
      e.isStopping && ['plain', 'stopping']],
    columns: [
      ['Name', e => e.name, 'name double 200'],
      ['Loop', e => e.ownThreads ? `own, ${count(e.ownThreads)}` : 'shared', 'text 72'],
      ['Running now', running, 'fleeting long'],
      ['Queued', e => count(e.queuedMessages), '68'],
      ['Inbox', inbox, '78'],
      ['Rate', e => rates.has(e.name) ? rate(rates.get(e.name)) : '–', '70'],
      ['Handled', e => count(turnsOf(e)), '110'],
      ['Errors', e => count(e.failures), '56'],
      ['In inbox p50 / p99', e => spread(e.queueTime), 'double 138'],
      ['In handler p50 / p99', e => spread(e.handlerTime), 'double 138'],
    ],
  },
  peers: {
    title: 'Peers',
    items: stats => stats.peers,
    key: p => p.peer.id,
    marks: p => [p.hasMissedPing && ['stuck', 'silent'], isSlow(p) && ['stuck', 'slow'], p.endpointsShortOfCredit && ['full', 'full']],
    columns: [
      ['Name', p => p.peer.name, 'name double 220'],
      ['Address', p => addressOf(p.peer), 'text double 170'],
      ['Security', p => p.peer.subject || p.peer.security, 'text'],
      ['Last heard', p => time(p.lastHeardSeconds), '72'],
      ['Round trip', p => time(p.roundTripSeconds), '72'],
      ['Received', p => bytes(p.bytesReceived), '78'],
      ['Sent', p => bytes(p.bytesSent), '78'],
      ['Outbox', p => bytes(p.outboxBytes + p.unsentReplyBytes), '78'],
      ['Waited for credit', p => time(p.creditWaitSeconds), '72'],
      ['Pending asks', p => count(p.pendingAsks), '66'],
      ['Oldest ask', p => p.pendingAsks ? `${time(p.oldestAskAgeSeconds)}, to ${p.oldestAskEndpoint}` : '–', 'fleeting double'],
    ],
  },
  handlers: {
    title: 'Handlers',
    items: stats => stats.endpoints.flatMap(e => [...handlersOf({endpoints: [e]}), callbacksOf(e)]).filter(h => h.calls > 0),
    key: h => h.key,
    columns: [
      ['Handler', h => h.handler.name, 'name double'],
      ['Kind', h => h.handler.kind, 'text 80'],
      ['Endpoint', h => h.endpoint.name, 'text long'],
      ['Calls', h => count(h.calls), '120'],
      ['Failures', h => h.failures === undefined ? '–' : count(h.failures), '100'],
      ['Open', h => h.openCalls === undefined ? '–' : count(h.openCalls), '80'],
      ['To answer p50 / p99', h => spread(h.answerTime), 'double 150'],
    ],
  },
  disconnects: {
    title: 'Last disconnects',
    items: stats => stats.lastDisconnects.map((d, i) => ({...d, number: sum(stats.disconnects, one => one.count) - i})),
    key: d => d.number,
    tone: d => d.code === 'peer_lost' ? 'full' : '',
    columns: [
      ['Peer', d => d.peer.name, 'name double'],
      ['Reason', d => d.code, 'text 110'],
      ['Ago', d => time(d.ageSeconds), '80'],
      ['Address', d => addressOf(d.peer), 'text double'],
      ['Why', d => d.why, 'text long'],
    ],
  },
  calls: {
    title: 'Oldest open calls',
    items: stats => handlersOf(stats).flatMap(h => h.oldestOpen.map((call, i) => ({...call, of: h, key: h.key + i})))
      .sort((a, b) => b.ageSeconds - a.ageSeconds),
    key: c => c.key,
    columns: [
      ['Handler', c => c.of.handler.name, 'name double'],
      ['Kind', c => c.of.handler.kind, 'text 80'],
      ['Endpoint', c => c.of.endpoint.name, 'text long'],
      ['Sender', c => `${c.sender.name} ${addressOf(c.sender)}`, 'text double'],
      ['Age', c => time(c.ageSeconds), '80'],
    ],
  },
};

for (const [id, {title}] of Object.entries(tables)) {
  const filter = having(element('input', ''), {type: 'search', placeholder: 'Filter', 'aria-label': 'Filter: ' + title});
  const heading = element('div', 'heading', element('h2', '', title), element('span', 'dim'), filter);
  $('#tables').append(having(element('section', 'card', heading, element('table', '')), {id}));
}

function tableParts(columns, rows) {
  const heading = ([name, , form]) => having(element('th', form, name), /\d/.test(form) ? {style: `width: ${form.match(/\d+/)}px`} : {});
  return [element('thead', '', ...rows.length ? [element('tr', '', ...columns.map(heading))] : []), element('tbody', '', ...rows)];
}
const rowOf = (columns, item, tone = '') => element('tr', tone,
  ...columns.map(([name, fill, form]) => having(element('td', form, fill(item)), {'data-heading': name})));

// A row moves only when its marks change, or when rows come or go above it.
function drawTable(id, stats) {
  const {items, key, marks = () => [], tone = item => marks(item).find(Boolean)?.[0]} = tables[id];
  const state = item => {
    const own = marks(item).filter(Boolean);
    return own.length ? element('span', '', ...own.map(mark => badge(...mark))) : element('span', 'dim', 'ok');
  };
  const columns = [...tables[id].columns];
  if (tables[id].marks) columns.splice(1, 0, ['State', state, 'text 88']);
  const wanted = $(`#${id} input`).value.trim().toLowerCase();
  const textOf = content => (content.textContent ?? content).toLowerCase();
  const all = items(stats);
  const matches = all.filter(item => !wanted || columns.some(([, fill]) => textOf(fill(item)).includes(wanted)));
  const gravity = item => marks(item).reduce((total, mark) => 2 * total + (mark ? 1 : 0), 0);
  const shown = matches.sort((a, b) => gravity(b) - gravity(a)).slice(0, mostRows);
  update($(`#${id} table`), tableParts(columns, shown.map(item => keyed(key(item), rowOf(columns, item, tone(item))))));
  setText($(`#${id} .heading span`), shown.length < all.length ? `${shown.length} of ${count(all.length)}` : count(all.length));
}

function publishedCard({name, status: {figures, columns, rows}, statusAgeSeconds}) {
  const figure = ({name, value, goal}) => keyed(name, goal > 0
    ? element('div', 'goal', element('b', '', `${count(value)} of ${count(goal)}`), element('bdi', '', name), bar(value / goal))
    : element('div', '', element('b', '', count(value)), element('bdi', '', name)));
  const own = columns.map((heading, i) => [heading, row => row[i], `${i ? 'text' : 'name'} ${rows.some(row => row[i].length > 14) ? 'long' : ''}`]);
  const age = statusAgeSeconds >= longWaitSeconds ? `as of ${time(statusAgeSeconds)} ago` : '';
  return keyed(name, element('section', 'card',
    element('div', 'heading', element('h2', '', name), element('span', 'dim', age)),
    element('div', 'figures dim', ...figures.map(figure)),
    element('div', 'scroll', element('table', '', ...tableParts(own, rows.map(row => keyed(row[0], rowOf(own, row))))))));
}

function drawTables(stats) {
  const publishers = stats.endpoints.filter(({status}) => status.figures.length || status.rows.length);
  update($('#published'), publishers.slice(0, mostRows).map(publishedCard));
  for (const id of Object.keys(tables)) drawTable(id, stats);
}
