// Where each box goes: members run left to right, each in the column after the last that it waits for.

const BOX = { width: 148, height: 44 };
const GAP = { column: 30, row: 10 };
const FRAME = { side: 10, top: 32 };
const TALLEST_COLUMN = 6;

/** Columns of `members`, in time proportional to their number and their arrows'. */
function columnsOf(members) {
  const slots = new Map(members.map((node) => [node, { node, column: 0, waits: 0, next: [] }]));
  for (const slot of slots.values()) {
    for (const earlier of slot.node.after.filter((node) => slots.has(node))) {
      slots.get(earlier).next.push(slot);
      slot.waits += 1;
    }
  }
  const ready = [...slots.values()].filter((slot) => !slot.waits);
  for (const slot of ready) {
    for (const next of slot.next) {
      next.column = Math.max(next.column, slot.column + 1);
      if (--next.waits === 0) ready.push(next);
    }
  }
  const columns = [];
  for (const { node, column } of new Set([...ready, ...slots.values()])) (columns[column] ??= []).push(node);
  return columns.filter(Boolean);
}

/** A column of thousands becomes a block, somewhat wider than it is tall. */
function wrapped(column) {
  const height = Math.max(TALLEST_COLUMN, Math.ceil(Math.sqrt(column.length * 1.5)));
  const starts = Array.from({ length: Math.ceil(column.length / height) }, (_, index) => index * height);
  return starts.map((start) => column.slice(start, start + height));
}

const greatest = (values) => values.reduce((most, value) => Math.max(most, value), 0);

/** A box's size, and its members' places relative to it. */
function measured(model, node) {
  if (!node.open || !node.members.length) return { node, ...BOX, inner: [] };
  const columns = columnsOf(model.shownIn(node)).flatMap(wrapped);
  const stacks = columns.map((column) => column.map((member) => measured(model, member)));
  const heightOf = (stack) => stack.reduce((sum, place) => sum + place.height + GAP.row, -GAP.row);
  const height = greatest(stacks.map(heightOf));
  const top = node === model.top ? FRAME.side : FRAME.top;
  let x = FRAME.side;
  for (const stack of stacks) {
    let y = top + (height - heightOf(stack)) / 2;
    for (const place of stack) {
      Object.assign(place, { x, y });
      y += place.height + GAP.row;
    }
    x += greatest(stack.map((place) => place.width)) + GAP.column;
  }
  return { node, width: x - GAP.column + FRAME.side, height: top + height + FRAME.side, inner: stacks.flat() };
}

function layOut(model) {
  const whole = measured(model, model.top);
  const places = new Map();
  const settle = (outer, depth) => {
    for (const place of outer.inner) {
      places.set(place.node, Object.assign(place, { x: place.x + outer.x, y: place.y + outer.y, depth }));
      settle(place, depth + 1);
    }
  };
  settle(Object.assign(whole, { x: 0, y: 0 }), 0);
  const arrows = [...places.values()].flatMap((to) =>
    to.node.after.filter((node) => places.has(node)).map((node) => arrow(places.get(node), to)),
  );
  return { width: whole.width, height: whole.height, places, arrows };
}

/** It runs level until the last gap, and turns there. */
function arrow(from, to) {
  const [x1, y1, x2, y2] = [from.x + from.width, from.y + from.height / 2, to.x - 1, to.y + to.height / 2];
  const turn = x2 - GAP.column + 1;
  return {
    x: x1, y: Math.min(y1, y2), width: x2 - x1, height: Math.abs(y2 - y1),
    path: `M${x1} ${y1}H${turn}C${turn + 16} ${y1} ${turn + 6} ${y2} ${x2 - 5} ${y2}H${x2}m-5 -4l5 4l-5 4`,
  };
}
