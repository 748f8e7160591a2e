import {api, card, chart, el, field, form, link, number, styled, table, time} from './widgets.js';

export const groupColumns = [
  ['Group', g => g.name, (group, g) => [link(group, 'group', {group}), g.conflict ? styled('bad', ' subscriptions conflict') : null,
    g.duplicateClientId ? styled('bad', ' duplicate client ID') : null]],
  ['Broker', g => g.broker], ['Members', g => g.members],
  ['Lag', g => g.lag, (lag, g) => [number(lag), g.hiddenLag ? styled('bad', ` (${number(g.hiddenLag)} beyond the read queues)`) : null]],
  ['Dead letters', g => g.deadLetters, n => n ? styled('bad', number(n)) : '0'], ['Topics', g => g.topics.join(', ')],
];

const subscriptions = client => (client.subscriptions ?? []).filter(s => !s.topic.startsWith('%RETRY%')).map(s => `${s.topic} (${s.subString})`).join(', ');

export const clientColumns = [
  ['Client', c => c.clientId], ['Address', c => c.clientAddr], ['Language', c => c.language], ['Role', c => c.role], ['Subscriptions', subscriptions],
];

export function groups() {
  const list = table(groupColumns);
  return {title: 'Groups', content: [card('', list)], refresh: async () => list.show(await api('groups'))};
}

// inOwnZone gives a time without a zone that of the browser, in which the page shows all others.
// The server reads it: a Date would turn 30 February into a day in March.
function inOwnZone(text) {
  const match = text.match(/^(\d{4})-(\d\d)-(\d\d)(?:[ Tt#](\d\d?):(\d\d)[\d:.,]*)?$/);
  if (!match) return text;
  const [, year, month, day, hour = 0, minute = 0] = match;
  const east = -Math.round(new Date(year, month - 1, day, hour, minute).getTimezoneOffset());
  const pad = n => String(Math.floor(n)).padStart(2, '0');
  return `${text} ${east < 0 ? '-' : '+'}${pad(Math.abs(east) / 60)}${pad(Math.abs(east) % 60)}`;
}

function resetForm(group, topics) {
  const fields = [
    el('label', {}, 'Topic', topics), field('Queue', 'queue', {placeholder: 'all', size: 6}),
    field('To: earliest, latest, an offset, an age (2h, 1d) or a time (2026-01-31 08:00)', 'to', {required: true}),
  ];
  return form('Preview', fields, async values => {
    const moves = await api('reset', {group, ...values, to: inOwnZone(values.to.trim())});
    const total = sign => number(moves.reduce((sum, m) => sum + Math.max(sign * (m.to - m.from), 0), 0));
    const preview = el('div', {},
      table([['Broker', m => m.brokerName], ['Queue', m => m.queueId, String], ['From', m => m.from, from => from < 0 ? '?' : number(from)], ['To', m => m.to]], moves),
      el('p', {}, moves.some(m => m.from < 0)
        ? 'Broadcast members keep their own offsets, so this moves only those that are connected.'
        : `This replays ${total(-1)} and skips ${total(1)}.`),
      form('Reset', [], async () => {
        await api('reset', {group}, moves);
        preview.replaceChildren(styled('good', 'The offsets are reset.'));
      }));
    return preview;
  });
}

export function group({group = ''}) {
  const queues = table([
    ['Topic', q => q.topic, topic => link(topic, 'topic', {topic})], ['Broker', q => q.brokerName], ['Queue', q => q.queueId, String],
    ['Committed', q => q.committed], ['End', q => q.end], ['Lag', q => q.lag], ['In flight', q => q.inFlight],
    ['Waiting since', q => q.waitingSince ?? 0, (ms, q) => link(time(ms), 'messages', {topic: q.topic, by: 'offset', value: `${q.queueId}@${q.inFlight ? q.committed : q.end - q.lag}`})],
    ['Owner', q => (q.hidden ? '(not a read queue)' : q.owner ?? '') + (q.resetting ? ' (being reset)' : '')],
  ]);
  const letters = table([
    ['Died', m => m.storedAt, time], ['Topic', m => m.properties.RETRY_TOPIC],
    ['ID', m => m.id, (value, m) => link(value, 'messages', {topic: m.topic, by: 'id', value})], ['Body', m => m.body?.slice(0, 80) ?? '(binary)'],
  ]);
  const members = table(clientColumns), charts = el('div', {className: 'row'}), conflict = el('p', {className: 'bad'});
  const topics = el('select', {name: 'topic', required: true});
  const redrive = form('Redrive', [field('How many of the oldest', 'count', {type: 'number', min: 1, required: true})],
    async ({count}) => styled('good', `Gave ${number(await api('redrive', {group}, Number(count)))} back to the group.`));
  const content = [conflict, charts, card('Queues', queues), card('Members', members), card('Reset offsets', resetForm(group, topics)), card('Oldest dead letters', letters, el('p'), redrive)];
  let deadCount;
  return {title: `Group ${group}`, content, async refresh() {
    const parts = await api('group', {group});
    charts.replaceChildren(...parts.map(part => chart(`Lag on ${part.broker}`, part.lagHistory)));
    conflict.textContent = parts.flatMap(part => [
      part.conflict && `Messages are skipped: ${part.conflict}.`,
      part.duplicateClientId && `Messages are handled twice: ${part.duplicateClientId}.`,
    ]).filter(Boolean).join(' ');
    queues.show(parts.flatMap(part => part.queues));
    members.show([...new Map(parts.flatMap(part => part.clients).map(c => [c.clientId, c])).values()]);
    for (const name of parts.flatMap(part => part.topics)) {
      if (![...topics.options].some(option => option.value === name)) topics.add(new Option(name));
    }
    const count = parts.reduce((sum, part) => sum + part.deadLetters, 0);
    if (count !== deadCount) letters.show(await api('dead-letters', {group}));
    deadCount = count;
    redrive.querySelector('input').placeholder = `up to ${number(count)}`;
  }};
}
