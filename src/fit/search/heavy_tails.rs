//! Further starts for a column with heavy tails or a corner, whose likelihood may have several maxima.

use crate::error::{Cause, Result};
use crate::fit::{CLOSE, Goal, Problem, Solution};
use crate::model::{Leaf, Model, Part};

/// On fewer rows than this, a Student's t may have a maximum on any cluster. On more, it takes a
/// cluster that holds about half of them.
const FEW: usize = 25;
/// From this many rows on, chance makes no rival places for a location.
const MANY: usize = 20_000;

impl Model {
    /// The Student's t columns whose `df` is sought, each with that parameter.
    pub fn free_tails(&self, known: &[bool]) -> impl Iterator<Item = (&Leaf, usize)> {
        self.root.factors().iter().filter_map(move |part| {
            let Part::Leaf(leaf) = part else { return None };
            leaf.args[leaf.family.tail_argument()?].as_param().filter(|&i| !known[i]).map(|i| (leaf, i))
        })
    }

    /// Whether a fit of `rows` rows that has reached `values` would try further starts for a Student's t.
    /// `every` gives every so many values of a column, table by table.
    pub fn has_multimodal_tails(
        &self,
        known: &[bool],
        values: &[f64],
        rows: usize,
        every: impl Fn(usize, usize) -> Vec<f64>,
    ) -> bool {
        self.free_tails(known).any(|(leaf, df)| {
            !heavy_tail_starts(
                rows,
                |step| every(leaf.column, step),
                [values[df], self.value(&leaf.args[2], values)],
            )
            .is_empty()
        })
    }
}

/// Starts of a Student's t on the other side of the maximum that has been found at `df` and `sigma`.
fn heavy_tail_starts(rows: usize, every: impl Fn(usize) -> Vec<f64>, [df, sigma]: [f64; 2]) -> Vec<[f64; 3]> {
    // Whole numbers in the floats' order sort faster than they do. The change is its own inverse.
    let flip = |bits: i64| bits ^ ((bits >> 63) & i64::MAX);
    let mut keys: Vec<i64> = every((rows / 48) | 1).into_iter().map(|x| flip(x.to_bits() as i64)).collect();
    keys.sort_unstable();
    let x: Vec<f64> = keys.into_iter().map(|key| f64::from_bits(flip(key) as u64)).collect();
    let (n, mut starts) = (x.len(), Vec::new());
    if rows < FEW || df < 1.5 {
        starts.extend([200.0, 2.0].map(|df| covering(df, &x)));
    }
    let sizes = if rows < FEW { vec![2, 3, n / 2, 3 * n / 4] } else { vec![2 * n / 5, n / 2] };
    // The middle of a Student's t itself gives a start about a third as wide.
    let is_tight = |start: &[f64; 3]| rows < FEW || start[2] < 0.2 * sigma;
    starts.extend(sizes.into_iter().filter_map(|size| on_cluster(&x, size)).filter(is_tight));
    starts.dedup();
    starts
}

/// A start of `df`, `mu` and `sigma` that covers the values.
fn covering(df: f64, x: &[f64]) -> [f64; 3] {
    let mean = x.iter().sum::<f64>() / x.len() as f64;
    [df, mean, (x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / x.len() as f64 / (1.0 + 1.0 / df)).sqrt()]
}

/// A heavy-tailed start on the tightest cluster of this size among sorted values.
fn on_cluster(x: &[f64], size: usize) -> Option<[f64; 3]> {
    let (size, mut least, mut first) = (size.max(2), f64::INFINITY, None);
    for (at, (low, high)) in x.iter().zip(x.get(size - 1..)?).enumerate() {
        let is_tighter = (low < high) & (high - low < least);
        (least, first) = std::hint::select_unpredictable(is_tighter, (high - low, Some(at)), (least, first));
    }
    let tightest = &x[first?..][..size];
    let [df, mu, sigma] = covering(0.2 + size as f64 / x.len() as f64, tightest);
    Some([df, mu, 1.5 * sigma])
}

impl Problem<'_> {
    /// Every `step`th value of a column, in order.
    fn sorted(&self, column: usize, step: usize) -> Vec<f64> {
        let each = self.data.groups.iter().map(|group| group.columns[column].iter().step_by(step));
        let mut x: Vec<f64> = each.flatten().copied().collect();
        x.sort_by(f64::total_cmp);
        x
    }

    /// How many of a column's tails a window or a histogram's edges cut off.
    fn cuts(&self, leaf: &Leaf) -> usize {
        let edges = self.data.outer_edges(self.model, leaf.column);
        (0..2).filter(|&side| leaf.truncation[side].is_some() || edges[side].is_finite()).count()
    }

    pub(crate) fn has_truncation(&self) -> bool {
        self.model.root.leaves().iter().any(|leaf| self.cuts(leaf) > 0)
            || self.model.root.mixtures().iter().any(|mixture| mixture.is_selected())
    }

    /// Whether a start is near enough in height to a maximum, judged on a few rows, to be worth a local search.
    fn is_contender(&self, start: &[f64], best: &Solution) -> Result<bool> {
        if self.data.len() < FEW || !best.is_regular() {
            return Ok(true);
        }
        let thinned = self.thinned(300);
        let few = thinned.as_ref().map_or(self.clone(), |(data, setting)| Problem {
            data,
            setting: setting.clone(),
            ..self.clone()
        });
        Ok(few.value(start)? < few.value(&best.values)? + 2.0 + 0.3 * self.data.size)
    }

    /// The highest maximum among `best` and those that other starts lead to.
    pub(crate) fn search_heavy_tails(
        &self,
        blank: &Solution,
        known: &[bool],
        mut best: Solution,
    ) -> Result<Solution> {
        if self.request.goal != Goal::Likelihood {
            return Ok(best);
        }
        let (model, first) = (self.model, best.values.clone());
        for (leaf, df) in model.free_tails(known) {
            let found = [first[df], model.value(&leaf.args[2], &first)];
            let starting = |start: [f64; 3]| {
                let mut values = first.clone();
                for (arg, value) in leaf.args.iter().zip(start) {
                    let Some(i) = arg.as_param().filter(|&i| !known[i]) else { continue };
                    values[i] = value.clamp(model.parameters[i].lower, model.parameters[i].upper);
                }
                Solution { values, ..blank.clone() }
            };
            for start in heavy_tail_starts(self.data.len(), |step| self.sorted(leaf.column, step), found)
                .into_iter()
                .map(starting)
            {
                if self.is_contender(&start.values, &best)? {
                    self.challenge(&mut best, start)?;
                }
            }
            // Between two limits, the heaviest tails can look much like the lightest.
            if self.cuts(leaf) == 2 && self.data.len() < MANY {
                let few = self.sorted(leaf.column, (self.data.len() / 48) | 1);
                let [_, mu, sigma] = covering(f64::INFINITY, &few);
                let other = if first[df] < 1.5 { 200.0 } else { 0.03 };
                let mut start = starting([other, mu, sigma / other.min(1.0).sqrt()]);
                start.held[df] = true;
                let values = self.maximize_from(start, 0)?.values;
                self.challenge(&mut best, Solution { values, ..blank.clone() })?;
            }
        }
        if self.data.len() >= MANY && best.is_regular() {
            return Ok(best);
        }
        let rugged = model.rugged_locations(known);
        for &(i, column) in &rugged {
            match self.data.layout.has_exact(column) && model.corner_params().contains(&i) {
                true => self.search_corners(blank, known, [i, column], &mut best)?,
                false => self.search_places(blank, [i, column], &mut best)?,
            }
        }
        // A window may show nothing but one heavy tail. A local search that sets out toward the wrong side of it
        // ends on a lesser maximum or, if the scale is free, slides away to a level density.
        let has_slid = !best.is_regular() || !best.limits.is_empty();
        for part in model.root.factors() {
            let Part::Leaf(leaf) = part else { continue };
            let (true, [.., location, _]) = (leaf.family.is_heavy_tailed(), &leaf.args[..]) else {
                continue;
            };
            let is_cut = leaf.truncation != [None, None] || !self.data.layout.has_exact(leaf.column);
            let is_doubtful = |&i: &usize| !known[i] && (has_slid || rugged.contains(&(i, leaf.column)));
            if let Some(i) = location.as_param().filter(is_doubtful).filter(|_| is_cut) {
                self.search_sides(blank, known, [i, leaf.column], &mut best)?;
            }
        }
        Ok(best)
    }

    /// Climbs with a column's location, parameter `i`, starting beyond either end of its values.
    fn search_sides(
        &self,
        blank: &Solution,
        known: &[bool],
        [i, column]: [usize; 2],
        best: &mut Solution,
    ) -> Result<()> {
        let ([low, high], parameter) = (self.extremes(column)?, &self.model.parameters[i]);
        for place in [low - 0.3 * (high - low), high + 0.3 * (high - low)] {
            let (mut start, mut known) = (blank.clone(), known.to_vec());
            (start.values[i], known[i]) = (place.clamp(parameter.lower, parameter.upper), true);
            let found = self.maximize_once(start, &known)?;
            self.keep_better(best, found);
        }
        Ok(())
    }

    /// Climbs from the few values of a column that serve best as its location, parameter `i`.
    fn search_places(&self, blank: &Solution, [i, column]: [usize; 2], best: &mut Solution) -> Result<()> {
        let mut objective = self.likelihood(self.plan(&vec![true; best.values.len()]));
        let (parameter, mut values, mut places) =
            (&self.model.parameters[i], best.values.clone(), Vec::new());
        let rows = self.sorted(column, self.data.len().div_ceil(100));
        // The middle of a gap shows the valley between two clusters.
        let middles = rows.windows(2).flat_map(|pair| [pair[0], pair[0].midpoint(pair[1])]);
        let mut tried: Vec<f64> = middles.chain(rows.last().copied()).collect();
        tried.dedup();
        for x in tried {
            values[i] = x.clamp(parameter.lower, parameter.upper);
            places.push((objective.at(&values)?, values[i]));
        }
        let is_peak =
            |k: usize| places[k.saturating_sub(1)..].iter().take(3).all(|other| other.0 >= places[k].0);
        let mut order = Vec::from_iter(0..places.len());
        order.sort_by(|&a, &b| places[a].0.total_cmp(&places[b].0));
        // A lesser peak may still lie within the fit's intervals.
        let is_close = |k: usize| is_peak(k) && places[k].0 < places[order[0]].0 + CLOSE;
        let chosen = order.iter().enumerate().filter(|&(rank, &k)| rank < 3 || is_close(k));
        for x in chosen.map(|(_, &k)| places[k].1) {
            values[i] = x;
            self.challenge(best, Solution { values: values.clone(), ..blank.clone() })?;
        }
        Ok(())
    }

    /// In a window, the likelihood sags between the rows, so that a corner has a maximum on many of them.
    /// It is held on rows all through the column, and then on each of the best one's neighbours.
    fn search_corners(
        &self,
        blank: &Solution,
        known: &[bool],
        [i, column]: [usize; 2],
        best: &mut Solution,
    ) -> Result<()> {
        let (parameter, mut x, mut known) =
            (&self.model.parameters[i], self.sorted(column, 1), known.to_vec());
        x.retain(|x| (parameter.lower..=parameter.upper).contains(x));
        x.dedup();
        known[i] = true;
        let (n, mut is_tried, mut top) = (x.len(), vec![false; x.len()], None::<(usize, Solution)>);
        let near_ends = (0..n.max(1).ilog2()).map(|k| (1 << k) - 1).flat_map(|rank| [rank, n - 1 - rank]);
        let first = x.partition_point(|&x| x < best.values[i]).min(n.saturating_sub(1));
        let mut ranks: Vec<usize> = near_ends.chain((0..n).step_by(n / 8 + 1)).chain([first]).collect();
        while {
            ranks.retain(|&rank| rank < n && !std::mem::replace(&mut is_tried[rank], true));
            !ranks.is_empty()
        } {
            for rank in ranks.drain(..) {
                let mut start = blank.clone();
                (start.values[i], start.held[i]) = (x[rank], true);
                let found = self.maximize_once(start, &known)?;
                if found.is_regular() && top.as_ref().is_none_or(|(_, top)| found.loglik > top.loglik) {
                    top = Some((rank, found));
                }
            }
            ranks.extend(top.iter().flat_map(|(rank, _)| rank.saturating_sub(8)..=rank + 8));
        }
        top.map_or(Ok(()), |(_, top)| {
            self.challenge(best, Solution { values: top.values, smoothing: 1e-8, ..blank.clone() })
        })
    }

    /// Replaces `best` if a quick climb from `start` finds a higher maximum, or the only one.
    fn challenge(&self, best: &mut Solution, start: Solution) -> Result<()> {
        let look = self.maximize_from(start.clone(), 0)?;
        if self.is_better(&look, best) || look.loglik > best.loglik + 1e-6 && !self.is_spike(&look) {
            let values = if look.is_regular() { look.values } else { start.values.clone() };
            let found = self.maximize_from(Solution { values, ..start }, 12)?;
            self.keep_better(best, found);
        } else {
            best.note(&look);
        }
        Ok(())
    }

    fn keep_better(&self, best: &mut Solution, found: Solution) {
        if self.is_better(&found, best) { best.replace(found) } else { best.note(&found) }
    }

    /// A likelihood that rises for ever toward a limiting law beats a lesser maximum. On a few rows, that
    /// is too hard to tell from a spike.
    fn is_better(&self, found: &Solution, best: &Solution) -> bool {
        let is_higher = found.loglik > best.loglik + 1e-6;
        match (found.is_regular(), best.is_regular()) {
            (true, true) => is_higher,
            (true, false) => found.loglik > best.loglik - 1e-6 || self.is_spike(best),
            (false, _) => {
                is_higher
                    && self.data.size >= FEW as f64
                    && found.cause() == Some(Cause::Unbounded)
                    && !self.is_spike(found)
            }
        }
    }

    /// Whether a local search failed by shrinking onto single values, as any heavy enough tail can.
    fn is_spike(&self, failed: &Solution) -> bool {
        failed.loglik.is_nan()
            || self.find_spike(&failed.values, &failed.held, true).is_ok_and(|s| s.is_some())
    }
}
