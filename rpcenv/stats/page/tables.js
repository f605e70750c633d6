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

const filters = new Map();  // By the id of a table.

// A table with its title, count and filter. A row moves only when its marks change, or when rows come or go above it.
function listing(id, all, table) {
  const {title, key, omitted = 0, marks = () => [], tone = item => marks(item).find(Boolean)?.[0] ?? ''} = table;
  const state = item => {
    const own = marks(item).filter(Boolean);
    return own.length ? element('span', '', ...own.map(mark => badge(...mark))) : element('span', 'dim', 'ok');
  };
  const columns = [...table.columns];
  if (table.marks) columns.splice(1, 0, ['State', state, 'text 88']);
  const wanted = filters.get(id)?.trim().toLowerCase();
  const textOf = content => (content.textContent ?? content).toLowerCase();
  const matches = all.filter(item => !wanted || columns.some(([, fill]) => textOf(fill(item)).includes(wanted)));
  const gravity = item => marks(item).reduce((total, mark) => 2 * total + (mark ? 1 : 0), 0);
  const shown = matches.sort((a, b) => gravity(b) - gravity(a)).slice(0, mostRows);

  const total = all.length + omitted;
  const amount = (shown.length < total ? `${shown.length} of ` : '') + (title ? count(total) : counted(total, 'row')) +
    (wanted && omitted ? `, of which ${count(all.length)} were searched` : '');
  const filter = having(element('input', ''), {type: 'search', placeholder: 'Filter', 'aria-label': 'Filter: ' + title, name: id});
  const heading = ([name, , form]) => having(element('th', form, name), /\d/.test(form) ? {style: `width: ${form.match(/\d+/)}px`} : {});
  const row = item => keyed(key(item), element('tr', tone(item),
    ...columns.map(([name, fill, form]) => having(element('td', form, fill(item)), {'data-heading': name}))));
  return keyed(id, element('div', 'listing',
    element('div', 'heading', element('h2', '', title), element('span', 'amount dim', amount), filter),
    element('div', 'scroll', element('table', '',
      element('thead', '', ...shown.length ? [element('tr', '', ...columns.map(heading))] : []),
      element('tbody', '', ...shown.map(row))))));
}

const nameOf = endpoint => endpoint.status.title || endpoint.name;

function publishedCard(endpoint) {
  const {name, status, statusAgeSeconds} = endpoint;
  const figure = ({name, value, goal}) => keyed(name, goal > 0
    ? element('div', 'goal', element('bdi', '', name), element('b', '', `${count(value)} of ${count(goal)}`), bar(value / goal))
    : element('div', '', element('bdi', '', name), element('b', '', count(value))));
  const published = ({title = '', columns, rows, omitted}, index) => {
    const formOf = i => (i ? 'text' : 'name') + (rows.some(row => row[i].length > 10) ? ' long' : '');
    return listing(`${index} ${name}`, rows,
      {title, omitted, key: row => row[0], columns: columns.map((heading, i) => [heading, row => row[i], formOf(i)])});
  };
  const age = statusAgeSeconds >= longWaitSeconds && !status.outcome ? `as of ${time(statusAgeSeconds)} ago` : '';
  return keyed(name, element('section', 'card',
    element('div', 'heading', element('h2', 'title', nameOf(endpoint)), element('b', '', status.outcome), element('span', 'dim', age)),
    element('div', 'figures dim', ...status.figures.map(figure)),
    element('div', '', ...status.columns.length ? [published({columns: status.columns, rows: status.rows}, 'own')] : []),
    element('div', 'panes', ...status.tables.map(published))));
}

function drawTables(stats) {
  const publishers = stats.endpoints.filter(({status}) => status.figures.length || status.rows.length || status.tables.length || status.outcome);
  publishers.sort((a, b) => !a.status.title - !b.status.title);
  update($('#published'), publishers.slice(0, mostRows).map(publishedCard));
  update($('#tables'), Object.entries(tables).map(([id, table]) =>
    having(keyed(id, element('section', 'card', listing(id, table.items(stats), table))), {id})));
}
