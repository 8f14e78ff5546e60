import {byId, html, nothing, show, whole} from './dom.js';

const lanes = {
  faults: ['fault', 'warning', 'failed'],
  rings: ['ring', 'recovery', 'leader', 'waiting'],
  checkpoints: ['checkpoint', 'done'],
};

const timeOfDay = new Intl.DateTimeFormat(undefined, {timeStyle: 'medium', hourCycle: 'h23'});
const day = new Intl.DateTimeFormat(undefined, {month: 'short', day: 'numeric'});
const clock = time => (day.format(time) === day.format() ? '' : `${day.format(time)} `) + timeOfDay.format(time);

// latest leaves only the last of each run of checkpoints, which would bury the rest.
const latest = marks => marks.filter((mark, i) => mark.kind !== 'checkpoint' || marks[i + 1]?.kind !== 'checkpoint').reverse();

export function showTimeline(history) {
  const marks = (history?.timeline ?? []).map(mark => ({...mark, time: Date.parse(mark.time)}));
  if (!marks.length) return show(byId('timeline'), nothing(history?.error ?? 'Nothing yet'));
  const from = marks[0].time, to = marks.at(-1).time;
  const tick = mark => html('i', {
    'data-kind': mark.kind, style: `left: ${(100 * (mark.time - from) / (to - from || 1)).toFixed(2)}%`,
    title: `${clock(mark.time)}, step ${whole(mark.step)}: ${mark.text}`,
  });
  // A cluster knows of a fault only by the recovery from it.
  const inLane = (lane, mark) => lanes[lane].includes(mark.kind) || lane === 'faults' && mark.kind === 'recovery';
  show(byId('timeline'),
    html('div', {class: 'lanes quiet'},
      Object.keys(lanes).map(lane => [html('span', {}, lane), html('div', {class: `lane ${lane}`}, marks.filter(mark => inLane(lane, mark)).map(tick))]),
      html('span', {}), html('div', {class: 'line'}, html('span', {}, clock(from)), html('span', {}, clock(to)))),
    html('div', {class: 'scrolls'}, html('table', {}, latest(marks).map(mark => html('tr', {'data-kind': mark.kind},
      html('td', {class: 'quiet'}, clock(mark.time)),
      html('td', {}, html('span', {class: 'key'}, mark.kind)),
      html('td', {class: 'quiet number', title: 'step'}, whole(mark.step)),
      html('td', {class: 'text'}, mark.text))))));
}
