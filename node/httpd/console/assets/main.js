// A page is a function from its parameters to {title, content, refresh}.

import {api, el} from './widgets.js';
import {cluster, clients, pending, topic, topics} from './cluster.js';
import {group, groups} from './groups.js';
import {messages, send} from './messages.js';

const pages = new Map(Object.entries({cluster, clients, pending, topic, topics, group, groups, messages, send}));
const refreshMillis = 2000;
let current;

async function open() {
  const [name, query] = location.hash.slice(1).split('?');
  const known = pages.has(name) ? name : 'cluster';
  const page = current = pages.get(known)(Object.fromEntries(new URLSearchParams(query)));
  for (const tab of document.querySelectorAll('nav a')) tab.ariaCurrent = tab.hash.startsWith(`#${known}`) ? 'page' : null;
  document.title = `${page.title} · keelmq`;
  document.querySelector('main').replaceChildren(el('h1', {}, page.title), ...page.content);
  while (page === current) {
    await refresh(page);
    do await new Promise(wake => setTimeout(wake, refreshMillis)); while (document.hidden);
  }
}

async function refresh(page) {
  let trouble = '';
  try {
    const node = await api('node');
    const leader = node.leader ? `${node.leader} leads in term ${node.term}` : 'no leader';
    document.querySelector('#node').textContent = `${node.brokerName} of ${node.cluster} · ${leader} · seen from ${node.name}${node.readOnly ? ' · read-only' : ''}`;
    await page.refresh?.(node);
  } catch (error) {
    trouble = `Not up to date: ${error.message}`;
  }
  if (page === current) Object.assign(document.querySelector('#trouble'), {textContent: trouble, hidden: !trouble});
}

addEventListener('hashchange', open);
open();
