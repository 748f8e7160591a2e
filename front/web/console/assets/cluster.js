import {api, bytes, card, chart, el, link, number, styled, table, time} from './widgets.js';
import {clientColumns, groupColumns} from './groups.js';

const topicLink = topic => link(topic, 'topic', {topic});

export function cluster() {
  const members = table([
    ['Node', m => m.name],
    ['Role', m => m.role, role => role === 'leader' ? styled('good', role) : role],
    ['Replication', m => m.phase, phase => phase === 'unreachable' ? styled('bad', phase) : phase],
    ['Ready', m => m.ready ? 'yes' : m.nonVoting ? '' : 'no', ready => ready === 'no' ? styled('bad', ready) : ready],
    ['Round trip', m => m.roundTripMicros, micros => micros ? `${(micros / 1000).toFixed(2)} ms` : ''],
    ['Lag in entries', m => m.lag], ['Broker address', m => m.brokerAddr], ['Disk free', m => m.diskFree, n => n ? bytes(n) : ''],
  ]);
  const charts = el('div', {className: 'row'}), behind = table(groupColumns);
  return {title: 'Cluster', content: [card('Members', members), charts, card('Groups with the most lag', behind)], async refresh(node) {
    const role = m => m.name === node.leader ? 'leader' : m.voter ? 'follower' : m.nonVoting ? 'replica' : 'learner';
    const show = list => members.show(list.map(m => ({...m, role: node.leader ? role(m) : m.name === node.name ? node.role : 'unknown'})));
    if (!node.leader) show(node.members);
    const [list, overview, groups] = await Promise.all([api('members'), api('overview'), api('groups')]);
    show(list.sort((a, b) => a.name.localeCompare(b.name)));
    charts.replaceChildren(chart('Messages in, per second', overview.in), chart('Messages out, per second', overview.out));
    behind.show(groups.sort((a, b) => b.lag - a.lag).slice(0, 5));
  }};
}

export function topics() {
  const columns = [['Topic', t => t.name, topicLink], ['Queues', t => t.queues], ['Messages kept', t => t.messages], ['In, per second', t => t.rate]];
  const own = table(columns), system = table(columns);
  return {title: 'Topics', content: [card('', own), card('System and retry topics', system)], async refresh() {
    const {topics} = await api('overview');
    own.show(topics.filter(t => !t.system));
    system.show(topics.filter(t => t.system));
  }};
}

export function topic({topic = ''}) {
  const last = (offset, q) => offset > q.minOffset ? link(number(offset), 'messages', {topic, by: 'offset', value: `${q.queueId}@${offset - 1}`}) : number(offset);
  const queues = table([
    ['Broker', q => q.brokerName], ['Queue', q => q.queueId, String], ['Messages', q => q.maxOffset - q.minOffset],
    ['First offset', q => q.minOffset], ['Next offset', q => q.maxOffset, last], ['Last stored', q => q.lastStored, time],
  ]);
  const readers = table(groupColumns);
  const actions = el('p', {className: 'tools'}, link('Find a message', 'messages', {topic}), link('Send a test message', 'send', {topic}));
  return {title: `Topic ${topic}`, content: [actions, card('Groups', readers), card('Queues', queues)], async refresh() {
    queues.show(await api('queues', {topic}));
    readers.show((await api('groups')).filter(g => g.topics.includes(topic)));
  }};
}

export function clients() {
  const list = table([['Group', c => c.group, (group, c) => c.role === 'producer' ? group : link(group, 'group', {group})], ...clientColumns]);
  return {title: 'Clients', content: [card('', list)], refresh: async () => list.show((await api('overview')).clients)};
}

export function pending() {
  const shared = [['Topic', m => m.topic, topicLink], ['ID', m => m.damaged ? `${m.id} (damaged)` : m.id], ['Keys', m => m.keys], ['Stored', m => m.storedAt, time]];
  const timers = table([['Due', m => m.due, time], ...shared]);
  const transactions = table([...shared, ['Producer group', m => m.producerGroup], ['Checks', m => m.checks ?? 0]]);
  const counts = el('p');
  return {title: 'Pending', content: [counts, card('Delayed messages and retries, soonest first', timers), card('Undecided transactions, oldest first', transactions)], async refresh() {
    const lists = await api('pending'), total = name => number(lists.reduce((sum, list) => sum + list[name], 0));
    counts.textContent = `${total('timerCount')} delayed, ${total('transactionCount')} undecided.`;
    timers.show(lists.flatMap(list => list.timers));
    transactions.show(lists.flatMap(list => list.transactions));
  }};
}
