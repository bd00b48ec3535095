"""The loop over requests, compiled: each choice narrows its ad's posterior variance before the next is made.

An ad's covariance is stored as its lower triangle, so that a variance is one dot product with the products of ψ.
The pools lie end to end in `members` (rows of the ads) and `offsets` (log-odds); `starts` says where each begins.

Each page has a linked list of entries, which are rows of `links` and `terms`. Its head holds the term for any ad with
no entry. `pages` has each request's head, 0 for no page, or is empty. Entry 0 links to the first free entry.
"""

import math

import numpy as np
from numba import njit

from matching.bandits.pair_terms import AD, NEXT, SHIFT, VARIANCE
from matching.kernels.intrinsics import compiled_with

LANES = 32  # dot products of a multiple of this length have no slow tail
_WORTH_NARROWING = 0.01  # smaller changes to a variance are saved up
_BLOCK = 64
_TINY = np.float32(1e-12)
_GRID = 40
_REACH = 4.0  # in standard deviations
_TRIAL_SHARE = 0.1  # of the choices, while an eligible ad is owed showings

_compiled = compiled_with(fastmath=True, error_model="numpy")
_inlined = njit(inline="always", fastmath=True, error_model="numpy")


@_compiled
def choose(
    psi: np.ndarray,
    pools: np.ndarray,
    draws: np.ndarray,
    pages: np.ndarray,
    links: np.ndarray,
    terms: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    offsets: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    owed: np.ndarray,
    trials: np.ndarray,
    optimism: float,
    floor: float,
    samples: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """For each request, the chosen place in `members` and the probability with which it was chosen."""
    places, propensities = np.empty(len(psi), np.int64), np.empty(len(psi))
    room = _largest(pools, starts)
    mean, deviation, chance = np.empty(room, np.float32), np.empty(room, np.float32), np.empty(room)
    # Where all requests have all ads, a matrix product gives the moments for a block of requests.
    in_blocks = len(starts) == 2 and room == len(means) and len(psi) > 1
    products = np.zeros(covariances.shape[1], np.float32)
    block = np.zeros((psi.shape[1], _BLOCK * in_blocks), np.float32)
    block_products = np.zeros((len(products), _BLOCK * in_blocks), np.float32)
    taken = np.empty(psi.shape[1], np.float32)
    sums = variances = np.empty((0, 0), np.float32)
    entries = np.zeros(len(means) if len(pages) else 0, np.int64)
    for row in range(len(psi)):
        first, count, line = starts[pools[row]], starts[pools[row] + 1] - starts[pools[row]], row % _BLOCK
        if not in_blocks:
            _moments(psi, row, products, members, offsets, first, count, means, covariances, mean, deviation)
        else:
            if line == 0:
                _fill_block(psi[row : row + _BLOCK], block, block_products)
                sums, variances = means @ block, covariances @ block_products
            for ad in range(count):
                mean[ad], deviation[ad] = offsets[ad] + sums[ad, line], np.sqrt(max(variances[ad, line], _TINY))
        page = pages[row] if len(pages) else 0
        if page:
            _add_pair_terms(page, members, first, count, links, terms, entries, mean, deviation)
        on_trial = _on_trial(members, first, count, trials)
        place = -1 if samples or on_trial else _clear_winner(mean, deviation, count, optimism)
        usual = 1 - floor + floor / count
        if place >= 0 and 0 <= draws[row] - place * floor / count < usual:  # what the general case comes to
            propensities[row] = usual if count > 1 else 1.0
        else:
            _chances(mean, deviation, count, optimism, floor, samples, chance)
            if on_trial:
                _favour_trials(members[first : first + count], trials, on_trial, floor, chance)
            place = min(np.searchsorted(chance[:count].cumsum(), draws[row], "right"), count - 1)
            propensities[row] = chance[place]
        places[row] = first + place
        ad = members[first + place]
        if on_trial:
            trials[ad] -= 1
        if page:
            deviation[place] = _narrow_pair(page, ad, mean[place], deviation[place], links, terms, entries)
        if _narrow(psi, row, ad, mean[place], deviation[place], covariances, owed, taken) and in_blocks:
            _narrow_block(taken, block, variances[place])
    return places, propensities


@_compiled
def assess(
    psi: np.ndarray,
    pools: np.ndarray,
    pages: np.ndarray,
    links: np.ndarray,
    terms: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    offsets: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    owed: np.ndarray,
    trials: np.ndarray,
    optimism: float,
    floor: float,
    samples: bool,
    awaited: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The log-odds, its deviation and the propensity of each request's every ad, end to end.

    If `awaited`, each pool is the one ad that was chosen earlier, and its variance narrows as in `choose`.
    """
    size, at = (starts[pools + 1] - starts[pools]).sum(), 0
    mean, deviation, chance = np.empty(size, np.float32), np.empty(size, np.float32), np.empty(size)
    products, taken = np.zeros(covariances.shape[1], np.float32), np.empty(psi.shape[1], np.float32)
    entries = np.zeros(len(means) if len(pages) else 0, np.int64)
    for row in range(len(psi)):
        first, count = starts[pools[row]], starts[pools[row] + 1] - starts[pools[row]]
        _moments(psi, row, products, members, offsets, first, count, means, covariances, mean[at:], deviation[at:])
        page = pages[row] if len(pages) else 0
        if page:
            _add_pair_terms(page, members, first, count, links, terms, entries, mean[at:], deviation[at:])
        _chances(mean[at:], deviation[at:], count, optimism, floor, samples, chance[at:])
        on_trial = _on_trial(members, first, count, trials)
        if on_trial:
            _favour_trials(members[first : first + count], trials, on_trial, floor, chance[at:])
        if awaited:
            ad, by_features = members[first], deviation[at]
            if on_trial:
                trials[ad] -= 1
            if page:
                by_features = _narrow_pair(page, ad, mean[at], deviation[at], links, terms, entries)
            _narrow(psi, row, ad, mean[at], by_features, covariances, owed, taken)
        at += count
    return mean, deviation, chance


@_inlined
def _largest(pools: np.ndarray, starts: np.ndarray) -> int:
    largest = 0
    for pool in pools:
        largest = max(largest, starts[pool + 1] - starts[pool])
    return largest


@_compiled
def _fill_block(psi: np.ndarray, block: np.ndarray, products: np.ndarray) -> None:
    """ψ and its products with a column for each request, so that the loops run along whole vectors."""
    for line in range(len(psi)):
        for i in range(len(block)):
            block[i, line] = psi[line, i]
    at = 0
    for i in range(len(block)):
        for j in range(i + 1):
            factor = np.float32(2 if j < i else 1)
            for line in range(_BLOCK):
                products[at + j, line] = factor * block[i, line] * block[j, line]
        at += i + 1


@_inlined
def _moments(
    psi: np.ndarray,
    row: int,
    products: np.ndarray,
    members: np.ndarray,
    offsets: np.ndarray,
    first: int,
    count: int,
    means: np.ndarray,
    covariances: np.ndarray,
    mean: np.ndarray,
    deviation: np.ndarray,
) -> None:
    at = np.uint64(0)  # unsigned, which spares Numba the test for a negative index
    for i in range(psi.shape[1]):
        for j in range(i + 1):
            products[at] = np.float32(2 if j < i else 1) * psi[row, i] * psi[row, j]
            at += np.uint64(1)
    for place in range(count):
        at = np.uint64(first + place)
        ad, total, variance = np.uint64(members[at]), offsets[at], np.float32(0)
        for i in range(psi.shape[1]):
            total += means[ad, i] * psi[row, i]
        for i in range(len(products)):
            variance += covariances[ad, i] * products[i]
        mean[place], deviation[place] = total, np.sqrt(max(variance, _TINY))


@_compiled
def _add_pair_terms(
    page: int,
    members: np.ndarray,
    first: int,
    count: int,
    links: np.ndarray,
    terms: np.ndarray,
    entries: np.ndarray,
    mean: np.ndarray,
    deviation: np.ndarray,
) -> None:
    """`entries` is left with the entry of each ad of the pool, which may be the head."""
    for place in range(count):
        entries[members[first + place]] = page
    entry = links[page, NEXT]
    while entry:
        entries[links[entry, AD]], entry = entry, links[entry, NEXT]
    for place in range(count):
        entry = entries[members[first + place]]
        mean[place] += terms[entry, SHIFT]
        deviation[place] = np.sqrt(deviation[place] ** 2 + terms[entry, VARIANCE])


@_compiled
def _narrow_pair(
    page: int, ad: int, log_odds: float, deviation: float, links: np.ndarray, terms: np.ndarray, entries: np.ndarray
) -> np.float32:
    """Counts what the answer will teach about the pair. Gives the part of the deviation that is the features'."""
    entry = entries[ad]
    variance = terms[entry, VARIANCE]
    if entry == page:
        entry = links[0, NEXT]
        links[entry, AD], links[entry, NEXT] = ad, links[page, NEXT]
        links[page, NEXT], links[0, NEXT], terms[entry, SHIFT] = entry, entry + 1, terms[page, SHIFT]
    odds = math.exp(-abs(log_odds))
    terms[entry, VARIANCE] = variance / (1 + variance * odds / (1 + odds) ** 2)
    return np.float32(np.sqrt(max(deviation**2 - variance, _TINY)))


@_inlined
def _on_trial(members: np.ndarray, first: int, count: int, trials: np.ndarray) -> int:
    """How many ads of the pool are owed showings. `trials` is empty if no ad is."""
    found = 0
    for place in range(count if len(trials) else 0):
        found += trials[members[first + place]] > 0
    return found


@_compiled
def _favour_trials(pool: np.ndarray, trials: np.ndarray, on_trial: int, floor: float, chance: np.ndarray) -> None:
    """The floor stays whole."""
    for place in range(len(pool)):
        in_trials = floor / len(pool) + (1 - floor) * (trials[pool[place]] > 0) / on_trial
        chance[place] += _TRIAL_SHARE * (in_trials - chance[place])


@_inlined
def _clear_winner(mean: np.ndarray, deviation: np.ndarray, count: int, optimism: float) -> int:
    """The place with the highest bound, or -1 if another comes close."""
    best, second, winner = np.float32(-1e30), np.float32(-1e30), 0
    for place in range(count):
        bound = mean[place] + np.float32(optimism) * deviation[place]
        winner = place if bound > best else winner
        best, second = max(best, bound), max(second, min(best, bound))
    return winner if best - second > 1e-5 else -1


@_inlined
def _chances(
    mean: np.ndarray,
    deviation: np.ndarray,
    count: int,
    optimism: float,
    floor: float,
    samples: bool,
    chance: np.ndarray,
) -> None:
    if samples and optimism > 0:
        _chances_of_being_best(mean, deviation, count, optimism, chance)
    else:
        best = -1e30
        for place in range(count):
            chance[place] = mean[place] + optimism * deviation[place]
            best = max(best, chance[place])
        for place in range(count):
            chance[place] = chance[place] >= best - 1e-6  # equals share
    total = 0.0
    for place in range(count):
        total += chance[place]
    earned, given = (1 - floor) / total, floor / count
    for place in range(count):
        chance[place] = chance[place] * earned + given if count > 1 else 1.0


@_compiled
def _chances_of_being_best(
    mean: np.ndarray, deviation: np.ndarray, count: int, width: float, chance: np.ndarray
) -> None:
    """Thompson sampling, integrated and not drawn, so that the propensity is known.

    The best draw falls in each cell of a grid with a known probability, which the ads share by how much the logarithm
    of their own distribution function rises across the cell.
    """
    low, high = -1e30, -1e30
    for place in range(count):
        reach = _REACH * width * deviation[place]
        low, high = max(low, mean[place] - reach), max(high, mean[place] + reach)
    log_below, rise, before = np.full(count, -30.0), np.zeros(count), 0.0
    chance[:count] = 0
    for cell in range(_GRID + 1):
        edge = low + (high - low) * (cell / _GRID) ** 2  # finest where the surest ad lies
        for place in range(count):
            distance = (edge - mean[place]) / (width * deviation[place])
            now = 0.0 if distance > _REACH else math.log(0.5 * math.erfc(-distance / math.sqrt(2)))
            rise[place], log_below[place] = now - log_below[place], now
        below = math.exp(log_below.sum())
        share = (below - before) / max(rise.sum(), 1e-300)
        for place in range(count):
            chance[place] += share * rise[place]
        before = below


@_inlined
def _narrow(
    psi: np.ndarray,
    row: int,
    ad: int,
    log_odds: float,
    deviation: float,
    covariances: np.ndarray,
    owed: np.ndarray,
    taken: np.ndarray,
) -> bool:
    """How much an answer will teach is known before it comes, so count it now.

    True if the covariance has changed: it has then lost the outer product of `taken`.
    """
    odds = math.exp(-abs(log_odds))
    owed[ad] += odds / (1 + odds) ** 2
    due = owed[ad] * deviation**2 >= _WORTH_NARROWING
    if due:
        _subtract_answer(psi[row], covariances[ad], owed[ad] / (1 + owed[ad] * deviation**2), taken)
        owed[ad] = 0
    return due


@_compiled
def _subtract_answer(psi: np.ndarray, covariance: np.ndarray, gain: float, taken: np.ndarray) -> None:
    """Sherman and Morrison's update."""
    at = 0
    for i in range(len(psi)):
        line, total = covariance[at : at + i + 1], np.float32(0)
        for j in range(i):
            total += line[j] * psi[j]
            taken[j] += line[j] * psi[i]
        taken[i], at = total + line[i] * psi[i], at + i + 1
    taken *= np.float32(math.sqrt(gain))
    at = 0
    for i in range(len(psi)):
        line, own = covariance[at : at + i + 1], taken[i]
        for j in range(i + 1):
            line[j] -= own * taken[j]
        at += i + 1


@_compiled
def _narrow_block(taken: np.ndarray, block: np.ndarray, variances: np.ndarray) -> None:
    """The same change in one ad's variances for a block of requests."""
    along = taken @ block
    for line in range(len(variances)):
        variances[line] -= along[line] ** 2
