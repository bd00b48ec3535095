// Which ad a view gets. The twin of Recommender.pick in matching/serving/recommender.py.
function sitesDay(now, index) {
  if (!index.timezone) return new Date(+now + index.utc_offset_minutes * 60000).toISOString().slice(0, 10);
  const format = new Intl.DateTimeFormat("en", { timeZone: index.timezone, year: "numeric", month: "2-digit", day: "2-digit" });
  const { year, month, day } = Object.fromEntries(format.formatToParts(now).map((part) => [part.type, part.value]));
  return `${year}-${month}-${day}`;
}

function choices({ index, entry = {}, catalogue, segment }, now = new Date()) {
  const day = index && sitesDay(now, index);
  const isOver = (ad) => ad.end < day || ad.until < day;
  const running = (ids = []) => ids.map((id) => catalogue[id]).filter((ad) => !(isOver(ad) || ad.start > day));
  const [booked, house, forSegment] = [entry.booked, entry.house, entry.segments?.[segment]].map((ids) => running(ids));
  const ads = forSegment.length ? [...new Set([...forSegment, ...booked])] : running(entry.ads);
  // An ad with a goal or a cap gets its share and nothing more. House ads come last.
  const unpaced = [...new Set([...ads, ...running(entry.ads)])].filter((ad) => !ad.paced);
  const spare = [...unpaced.filter((ad) => !house.includes(ad)), ...unpaced.filter((ad) => house.includes(ad))];
  const byInterest = spare.find((ad) => forSegment.includes(ad) && !house.includes(ad) && !booked.includes(ad));

  // One ad for this view, by the plan. What is not booked goes to the segment's best ad, if there is one.
  function pick(draw = Math.random()) {
    const [planned] = running(Object.entries(entry.shares ?? {}).find(([, share]) => (draw -= share) < 0)?.slice(0, 1));
    const isBooked = booked.includes(planned) || (planned?.paced && house.includes(planned));
    return (isBooked ? planned : (byInterest ?? planned ?? spare[0])) ?? null;
  }
  const isOpen = (ad) => !ad.paced && !booked.includes(ad) && !house.includes(ad);
  return { ads, pick, spare, isOpen, atRandom: running(entry.random) };
}

async function page(options = {}) {
  const found = await lookUp(options);
  const { ads, pick } = choices(found, options.now);
  const gam = { ...found.entry?.gam };
  for (const ad of ads) for (const [name, value] of Object.entries(ad.gam)) (gam[name] ??= []).push(value);
  return { key: found.key ?? null, segment: found.segment ?? null, ads, pick, gam, ortb2: found.entry?.ortb2 ?? {} };
}

// Gives a function that takes a slot's size, and answers with its ad. The plan's ad goes to the first slot that it fits.
function slotFiller(found, now) {
  const { pick, spare, isOpen, atRandom } = choices(found, now);
  let planned = pick();
  const taken = planned ? [planned] : [];
  const hasRoom = (ad, others) =>
    !others.includes(ad) &&
    Object.entries(ad.teams ?? {}).every(([team, most]) => others.filter((other) => other.teams?.[team]).length < most);

  return (size) => {
    const suits = (ad) => !size || !ad.size || ad.size.split(", ").includes(size);
    if (!planned || !suits(planned)) {
      const ad = spare.find((each) => suits(each) && hasRoom(each, taken));
      if (ad) taken.push(ad);
      return { ad };
    }
    const matched = planned;
    planned = null;
    // The arm is drawn only once either ad could be shown, so that both arms have the same pages and slots.
    const others = isOpen(matched) ? atRandom.filter((ad) => suits(ad) && hasRoom(ad, taken.slice(1))) : [];
    if (!others.length) return { ad: matched };
    if (Math.random() >= found.index.holdout) return { ad: matched, arm: "matched" };
    const ad = others[Math.floor(Math.random() * others.length)];
    if (ad !== matched) taken.push(ad);
    return { ad, arm: "random" };
  };
}
