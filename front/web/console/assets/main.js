// A page is a function from its parameters to {title, content, refresh}.

import {api, el, remember} from './widgets.js';
import {cluster, clients, pending, topic, topics} from './cluster.js';
import {group, groups} from './groups.js';
import {login} from './login.js';
import {messages, send} from './messages.js';

const pages = new Map(Object.entries({cluster, clients, pending, topic, topics, group, groups, messages, send}));
const refreshMillis = 2000;
let current;

function show(page) {
  document.title = `${page.title} · keelmq`;
  document.querySelector('main').replaceChildren(el('h1', {}, page.title), ...page.content);
  return current = page;
}

function logOut() {
  remember(null);
  document.querySelector('#node').textContent = '';
  document.querySelector('#leave').hidden = document.querySelector('#trouble').hidden = true;
  show(login(open));
}

async function open() {
  const [name, query] = location.hash.slice(1).split('?');
  const known = pages.has(name) ? name : 'cluster';
  const page = show(pages.get(known)(Object.fromEntries(new URLSearchParams(query))));
  for (const tab of document.querySelectorAll('nav a')) tab.ariaCurrent = tab.hash.startsWith(`#${known}`) ? 'page' : null;
  while (page === current) {
    await refresh(page);
    do await new Promise(wake => setTimeout(wake, refreshMillis)); while (document.hidden);
  }
}

async function refresh(page) {
  let trouble = '', node;
  try {
    node = await api('node');
    if (page !== current) return;
    Object.assign(document.querySelector('#leave'), {textContent: `Log out ${node.account}`, hidden: !node.account, onclick: logOut});
    const leader = node.leader ? `${node.leader} leads in term ${node.term}` : 'no leader';
    document.querySelector('#node').textContent = `${node.brokerName} of ${node.cluster} · ${leader} · seen from ${node.name}${node.readOnly ? ' · read-only' : ''}`;
    await page.refresh?.(node);
  } catch (error) {
    if (!node && page === current && [401, 403].includes(error.status)) logOut();
    trouble = `Not up to date: ${error.message}`;
  }
  if (page === current) Object.assign(document.querySelector('#trouble'), {textContent: trouble, hidden: !trouble});
}

addEventListener('hashchange', open);
open();
