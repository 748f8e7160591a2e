import {api, card, el, field, form, link, styled, table, time} from './widgets.js';

// shownBody bounds a body on the page, in characters.
const shownBody = 65536;

function story(m) {
  const facts = [
    ['Place', `${m.brokerName}, queue ${m.queueId} of ${m.topic}, offset ${m.offset}`], ['Offset ID', m.offsetId],
    ['Sent', time(m.sentAt)], ['Stored', time(m.storedAt)], ...Object.entries(m.properties),
  ];
  const body = m.body ?? `Binary, in Base64:\n${m.bodyBase64}`;
  return card(m.id,
    el('pre', {}, body.slice(0, shownBody), body.length > shownBody ? styled('faint', ' … "keelmq message" prints the rest') : null),
    table([['Field', fact => fact[0]], ['Value', fact => fact[1]]], facts), el('p'),
    table([['Group', g => g.group, group => link(group, 'group', {group})], ['State', g => g.state]], m.groups), el('p'),
    table([['Trace', e => e.time, time], ['Step', e => e.step], ['Group', e => e.group], ['Outcome', e => e.outcome]], m.trace));
}

export function messages({topic = '', by = 'key', value = ''}) {
  const ways = Object.entries({key: 'Key', id: 'ID or offset ID', offset: 'queue@offset'}).map(([name, text]) => new Option(text, name, false, name === by));
  const fields = [field('Topic', 'topic', {value: topic, required: true}), field('By', 'by', {}, 'select', ways), field('Value', 'value', {value, required: true, size: 40})];
  const search = form('Search', fields, async values => {
    history.replaceState(null, '', link('', 'messages', values).href);
    return el('div', {}, (await api('messages', values)).map(story));
  });
  if (topic && value) setTimeout(() => search.querySelector('form').requestSubmit());
  return {title: 'Messages', content: [search]};
}

export function send({topic = ''}) {
  const fields = [
    field('Topic', 'topic', {value: topic, required: true}), field('Tag', 'tag'), field('Keys, with spaces between', 'keys'),
    field('Body', 'body', {required: true, rows: 6}, 'textarea'),
  ];
  return {title: 'Send a test message', content: [card('', form('Send', fields, async values => {
    const receipt = await api('send', {}, values);
    return el('p', {}, styled('good', 'Stored as '), link(receipt.ID, 'messages', {topic: values.topic, by: 'id', value: receipt.ID}));
  }))]};
}
