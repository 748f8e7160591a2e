// Everything here builds elements and text nodes. Nothing is ever parsed as HTML.

export function el(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(child => child != null));
  return element;
}

export const card = (title, ...children) => el('section', {}, title ? el('h2', {}, title) : null, ...children);
export const styled = (className, text) => el('span', {className}, text);
export const link = (text, page, params) => el('a', {href: `#${page}?${new URLSearchParams(params)}`}, text);
export const number = n => n.toLocaleString('en', {maximumFractionDigits: 1});
export const time = t => t ? new Date(t).toLocaleString('sv') : '';

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(n || 1) / 10), 4);
  return `${number(n / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

// remember keeps "key:secret" for this tab alone, or with null forgets it.
export function remember(credentials) {
  if (credentials === null) sessionStorage.removeItem('login');
  else sessionStorage.setItem('login', btoa(String.fromCharCode(...new TextEncoder().encode(credentials))));
}

// api reads, or with a body changes.
export async function api(path, params = {}, body) {
  const options = body === undefined ? {headers: {}} : {method: 'POST', headers: {'Content-Type': 'application/json'}, body: JSON.stringify(body)};
  const login = sessionStorage.getItem('login');
  if (login) options.headers.Authorization = `Basic ${login}`;
  const response = await fetch(`api/${path}?${new URLSearchParams(params)}`, options);
  if (!response.ok) throw Object.assign(new Error(await response.text()), {status: response.status});
  return response.json();
}

const pageSize = 50;

// table returns an element whose show(rows) keeps the filter, order and page. It draws
// one page only. A column is [heading, value(row), optional render(value, row)].
export function table(columns, rows = []) {
  let page = 0, sorted = null, direction = 1, drawn;
  const filter = el('input', {type: 'search', placeholder: 'Filter', ariaLabel: 'Filter', oninput: () => draw(0)});
  const back = el('button', {onclick: () => draw(page - 1)}, 'Previous');
  const next = el('button', {onclick: () => draw(page + 1)}, 'Next');
  const count = styled('faint', ''), body = el('tbody'), tools = el('div', {className: 'tools'}, filter, back, next, count);
  const heading = ([title, value]) => el('th', {onclick() {
    direction = sorted === value ? -direction : 1;
    sorted = value;
    draw(0);
  }}, title);
  const cell = (row, [, value, render = v => typeof v === 'number' ? number(v) : v]) => el('td', {}, render(value(row), row));

  function draw(wanted) {
    const text = filter.value.toLowerCase();
    const kept = rows.filter(row => !text || columns.some(([, value]) => String(value(row) ?? '').toLowerCase().includes(text)));
    if (sorted) kept.sort((a, b) => direction * ((sorted(a) > sorted(b)) - (sorted(a) < sorted(b))));
    page = Math.max(Math.min(wanted, Math.ceil(kept.length / pageSize) - 1), 0);
    const start = page * pageSize, shown = kept.slice(start, start + pageSize);
    tools.hidden = rows.length <= 10 && !text;
    back.disabled = page === 0;
    next.disabled = start + pageSize >= kept.length;
    count.textContent = `${number(start + Math.min(shown.length, 1))}–${number(start + shown.length)} of ${number(kept.length)}`;
    const content = JSON.stringify(shown);
    if (content === drawn) return; // or a selection would vanish at each refresh
    drawn = content;
    body.replaceChildren(...shown.map(row => el('tr', {}, columns.map(column => cell(row, column)))));
    if (!shown.length) body.append(el('tr', {}, el('td', {colSpan: columns.length, className: 'faint'}, 'None')));
  }

  draw(0);
  return el('div', {show(latest) { rows = latest; draw(page); }}, tools, el('table', {}, el('thead', {}, el('tr', {}, columns.map(heading))), body));
}

function shape(tag, attributes, ...children) {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// chart draws [{time, value}] from zero up.
export function chart(title, points) {
  const first = points[0].time, last = points.at(-1), peak = Math.max(...points.map(p => p.value));
  const line = points.map(p => `${100 * (p.time - first) / (last.time - first || 1)},${99 - 95 * p.value / (peak || 1)}`).join(' ');
  const clock = t => el('span', {}, new Date(t).toLocaleTimeString('sv'));
  return card(title, styled('figure', number(last.value)), styled('faint', ` now, peak ${number(peak)}`),
    shape('svg', {viewBox: '0 0 100 100', preserveAspectRatio: 'none'}, shape('polygon', {points: `0,100 ${line} 100,100`}), shape('polyline', {points: line})),
    el('div', {className: 'axis'}, clock(first), clock(last.time)));
}

export const field = (title, name, properties, tag = 'input', ...children) => el('label', {}, title, el(tag, {name, ...properties}, ...children));

// form shows, below its fields, what submit(values) returns or throws.
export function form(action, fields, submit) {
  const outcome = el('div', {role: 'status'}), button = el('button', {}, action);
  return el('div', {}, el('form', {async onsubmit(event) {
    event.preventDefault();
    button.disabled = true;
    try {
      outcome.replaceChildren(await submit(Object.fromEntries(new FormData(this))) ?? '');
    } catch (error) {
      outcome.replaceChildren(styled('bad', error.message));
    }
    button.disabled = false;
  }}, fields, button), outcome);
}
