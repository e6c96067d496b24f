//! The integral of `exp(f)` over a support and over its intervals, with derivatives in the parameters.
//!
//! The whole is a row of Chebyshev panels. An interval with a fair share of it is read from their series. Any
//! other gets panels of its own, so that it keeps its relative accuracy however far out it lies.

mod panel;
mod scan;

pub use panel::DEPTH;
pub use scan::Integrand;

use self::panel::{POINTS, Panel, Scaled, Series, mean, refine, series, survey};
use crate::expr::Machine;
use crate::math::simd::*;
use crate::vectorized;

/// The least share of the whole that the series give to 1e-10.
pub const FAR: f64 = 1e-5;

pub struct Integral {
    limits: [f64; 2],
    /// In order. The first and the last may be points that stand for power-law ends.
    panels: Vec<Panel>,
    /// Where the panels proper begin and end.
    covered: [f64; 2],
    /// Beyond these lies no mass that the series could show.
    reach: [f64; 2],
    total: Scaled,
    masses: Cumulative,
}

/// The integrals of several functions from the low limit, in the units of the total.
pub struct Cumulative {
    /// For each panel, each function's.
    series: Vec<Series>,
    totals: Vec<f64>,
}

/// A machine whose row outputs are `exp(f - shift)` and its derivatives, from columns of `x` and `shift`; and
/// the count of those outputs.
pub type Moments<'a> = (&'a mut Machine, usize);

/// Integrals of several functions over several intervals.
#[derive(Default)]
pub struct Sums {
    /// For each vector of intervals, each function's.
    pub values: Vec<Lanes>,
    /// The log of each interval's unit.
    pub shifts: Vec<Lanes>,
}

impl Cumulative {
    /// From series that each begin at their own panel.
    fn new(mut series: Vec<Series>, width: usize) -> Self {
        let mut totals = vec![0.0; width];
        for (series, total) in series.chunks_mut(width).flat_map(|panel| panel.iter_mut().zip(0..)) {
            // The even terms add up to the odd ones, since the series begins at 0.
            let mass = 2.0 * (0..POINTS / 2).rfold(0.0, |sum, k| sum + series[2 * k + 1]);
            series[0] += totals[total];
            totals[total] += mass;
        }
        Self { series, totals }
    }
}

impl Integral {
    /// The total is not finite if the integral has no value. Its panels are no coarser than those `like` it.
    pub fn new(f: &mut Integrand, limits: [f64; 2], like: Option<Self>) -> Self {
        let scan::Outline { mut breaks, caps } = f.outline(limits);
        let covered = [breaks[0], breaks[breaks.len() - 1]];
        if let Some(like) = like.filter(|like| like.log_total().is_finite()) {
            let ends = like.panels.iter().map(|panel| panel.ends[0]);
            scan::merge(&mut breaks, ends.filter(|&x| covered[0] < x && x < covered[1]).collect());
        }
        let mut total = [caps.iter().flatten().fold(Scaled::ZERO, |total, cap| total.plus(cap.sum))];
        let (mut panels, mut own) =
            (Vec::with_capacity(2 * breaks.len()), Vec::with_capacity(2 * breaks.len()));
        let mut keep = |panel: &Panel, series: &Series| {
            // Until they are in order, the owner tells whose series is whose.
            panels.push(Panel { owner: own.len(), ..*panel });
            own.push(*series);
        };
        let pending = breaks.windows(2).map(|pair| Panel::new(0, [pair[0], pair[1]])).collect();
        refine(&mut f.machine, pending, &mut total, 2e-14, &mut keep);
        for cap in caps.iter().flatten() {
            keep(cap, &std::array::from_fn(|k| if k < 2 { 0.5 * cap.sum.mass } else { 0.0 }));
        }
        panels.sort_unstable_by(|a, b| (a.ends[0] + a.ends[1]).total_cmp(&(b.ends[0] + b.ends[1])));
        let [total] = total;
        let in_order = panels.iter_mut().map(|panel| {
            let unit = panel.sum.unit(total.shift);
            own[std::mem::take(&mut panel.owner)].map(|term| term * unit)
        });
        let masses = Cumulative::new(in_order.collect(), 1);
        let matters = |cap: Panel| cap.sum.mass * cap.sum.unit(total.shift) > 1e-16 * total.mass;
        let reach = [0, 1].map(|k| if caps[k].is_some_and(matters) { limits[k] } else { covered[k] });
        Self { limits, panels, covered, reach, total, masses }
    }

    pub fn log_total(&self) -> f64 {
        self.total.log()
    }

    /// The whole integral of `exp(f)`, or of each of the `moments`, for one vector of intervals.
    pub fn whole(&self, moments: Option<Moments>, out: &mut Sums) {
        let sums = integrate(moments, &self.panels, &[self.total]);
        out.values.splice(.., sums.into_iter().map(|sum| [sum; LANES]));
        out.shifts.splice(.., [[self.total.shift; LANES]]);
    }

    pub fn cumulative(&self, (moments, width): Moments) -> Cumulative {
        let mut all = vec![[0.0; POINTS]; width * self.panels.len()];
        vectorized!(simd => survey(simd, moments, (&self.panels, &[self.total], width), #[inline(always)] |at, k, values| {
            all[at * width + k] = series(simd, values, self.panels[at].weight);
        }));
        Cumulative::new(all, width)
    }

    /// Adds `sign` times each integral up to `x`; NaN where the series cannot tell. `at` is the panel
    /// last used, which for bins is usually the one wanted.
    #[inline(always)]
    fn add_below<S: Simd>(&self, of: &Cumulative, x: V<S>, sign: f64, at: &mut usize, out: &mut [Lanes]) {
        let (simd, width) = (x.simd, out.len());
        let (zero, is_past) = (splat(simd, 0.0), x.simd_ge(self.reach[1]));
        let mut open = x.simd_gt(self.covered[0]) & x.simd_le(self.covered[1]) & !is_past;
        let unknown = (open | x.simd_le(self.reach[0])).select(zero, splat(simd, f64::NAN));
        for (out, &total) in out.iter_mut().zip(&of.totals) {
            is_past.select(splat(simd, total), unknown).mul_add(sign, load(simd, out)).store_array(out);
        }
        let (mut found, mut count) = ([(open, 0); LANES], 0);
        let (mut low, mut high) = (x - 1.0, x + 1.0);
        while open.any_true() {
            let least = open.select(x, splat(simd, f64::INFINITY)).reduce_min();
            let holds =
                |k: usize| self.panels.get(k).is_some_and(|p| p.ends[0] < least && least <= p.ends[1]);
            if !holds(*at) {
                let search = || self.panels.partition_point(|panel| panel.ends[1] < least);
                *at = if holds(*at + 1) { *at + 1 } else { search().min(self.panels.len() - 1) };
            }
            let ends = self.panels[*at].ends;
            let here = open & x.simd_le(ends[1].max(least));
            (low, high) = (here.select(splat(simd, ends[0]), low), here.select(splat(simd, ends[1]), high));
            (found[count], count, open) = ((here, *at), count + 1, open & !here);
        }
        if count == 0 {
            return;
        }
        let t = ((x - low) - (high - x)) / (high - low);
        let mut waves = [t; POINTS];
        waves[0] = splat(simd, 1.0);
        for j in 1..POINTS / 2 {
            let twice = waves[j] + waves[j];
            waves[2 * j] = twice.mul_add(waves[j], -1.0);
            waves[2 * j + 1] = twice.mul_add(waves[j + 1], -t);
        }
        for &(here, at) in &found[..count] {
            for (out, series) in out.iter_mut().zip(&of.series[at * width..]) {
                let mut sums = [zero; 4];
                for j in (0..POINTS).rev() {
                    sums[j % 4] = waves[j].mul_add(series[j], sums[j % 4]);
                }
                let sum = (sums[3] + sums[2] + sums[1]) + sums[0];
                here.select(sum, zero).mul_add(sign, load(simd, out)).store_array(out);
            }
        }
    }

    /// The integral of `exp(f)`, or of each of the `moments`, over each interval.
    pub fn between(
        &self,
        f: &mut Integrand,
        moments: Option<(Moments, &Cumulative)>,
        [lows, highs]: [&[Lanes]; 2],
        out: &mut Sums,
    ) {
        let (moments, of) = moments.map_or((None, &self.masses), |(moments, of)| (Some(moments), of));
        let (width, mut far, mut last) = (of.totals.len(), Vec::new(), [0; 2]);
        out.values.clear();
        out.values.resize(width * lows.len(), [0.0; LANES]);
        out.shifts.clear();
        out.shifts.resize(lows.len(), [self.total.shift; LANES]);
        if !self.log_total().is_finite() {
            return out.values.fill([f64::NAN; LANES]);
        }
        vectorized!(simd => for (i, sums) in out.values.chunks_mut(width).enumerate() {
            for (k, limits, sign) in [(1, &highs[i], 1.0), (0, &lows[i], -1.0)] {
                self.add_below(of, load(simd, limits), sign, &mut last[k], sums);
            }
            if !load(simd, &sums[0]).simd_ge(FAR * self.total.mass).all_true() {
                far.extend((0..LANES).filter(|&l| !(sums[0][l] >= FAR * self.total.mass)).map(|l| (i, l)));
            }
        });
        if far.is_empty() {
            return;
        }
        let clipped = |x: f64| x.clamp(self.limits[0], self.limits[1]);
        let intervals: Vec<_> = far.iter().map(|&(i, l)| [lows[i][l], highs[i][l]].map(clipped)).collect();
        let (totals, sums) = self.apart(f, moments, &intervals);
        for (((i, l), total), sums) in far.into_iter().zip(totals).zip(sums.chunks(width)) {
            out.shifts[i][l] = total.shift;
            sums.iter().enumerate().for_each(|(k, &sum)| out.values[i * width + k][l] = sum);
        }
    }

    /// Integrates each interval with panels of its own.
    fn apart(
        &self,
        f: &mut Integrand,
        moments: Option<Moments>,
        intervals: &[[f64; 2]],
    ) -> (Vec<Scaled>, Vec<f64>) {
        // Intervals that share an end, as tails do, each add a piece to the one before.
        let key = |k: usize| match intervals[k] {
            [low, high] if high == self.limits[1] => (1, [-high, -low]),
            ends => (0, ends),
        };
        let mut order: Vec<usize> =
            (0..intervals.len()).filter(|&k| intervals[k][0] < intervals[k][1]).collect();
        order.sort_unstable_by(|&a, &b| key(a).partial_cmp(&key(b)).expect("no NaN is less than another"));
        let (mut links, mut totals) = (Vec::new(), vec![Scaled::ZERO; intervals.len()]);
        let (mut pending, mut panels) =
            (Vec::with_capacity(order.len() + 8), Vec::with_capacity(order.len() + 8));
        for (rank, &owner) in order.iter().enumerate() {
            let ((shared, [end, _]), mut piece) = (key(owner), intervals[owner]);
            let before = rank.checked_sub(1).map(|rank| order[rank]);
            if let Some(before) = before.filter(|&k| (key(k).0, key(k).1[0]) == (shared, end)) {
                piece[shared] = intervals[before][1 - shared];
                links.push((before, owner));
            }
            let [mut low, high] = piece;
            if low < high && (0..2).any(|k| piece[k] == self.limits[k] && piece[k] != self.covered[k]) {
                let tail = Self::new(f, piece, None);
                panels.extend(tail.panels.iter().map(|panel| Panel { owner, ..*panel }));
                totals[owner] = tail.total;
                continue;
            }
            let after = &self.panels[self.panels.partition_point(|panel| panel.ends[1] <= low)..];
            for end in after.iter().map(|panel| panel.ends[1]).take_while(|&end| end < high).chain([high]) {
                pending.extend((low < end).then(|| Panel::new(owner, [low, end])));
                low = end;
            }
        }
        refine(&mut f.machine, pending, &mut totals, 1e-10, |panel, _| panels.push(*panel));
        let mut sums = integrate(moments, &panels, &totals);
        let width = sums.len() / totals.len();
        for (before, owner) in links {
            let joined = totals[owner].plus(totals[before]);
            let [own, other] = [owner, before].map(|k| totals[k].unit(joined.shift));
            (0..width).for_each(|k| {
                sums[owner * width + k] = own * sums[owner * width + k] + other * sums[before * width + k]
            });
            totals[owner] = joined;
        }
        (totals, sums)
    }

    /// The log of the mass of one interval.
    pub fn log_between(&self, f: &mut Integrand, [low, high]: [f64; 2]) -> f64 {
        self.apart(f, None, &[[low, high]]).0[0].log()
    }

    /// The point with `share` of the mass below it, if the panels cover it.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let (mass, all) = (share * self.total.mass, &self.masses.series);
        let below = |series: &Series| series.chunks(2).map(|pair| pair[0] - pair[1]).sum::<f64>();
        let at = all.partition_point(|series| below(series) <= mass).checked_sub(1)?;
        let (panel, series) = (&self.panels[at], &all[at]);
        let own = panel.sum.mass * panel.sum.unit(self.total.shift);
        let ([low, high], mut bracket) = (panel.ends, [-1.0, 1.0]);
        let mut t = (2.0 * (mass - below(series)) / own - 1.0).clamp(-1.0, 1.0);
        for _ in 0..60 {
            let [value, slope] = chebyshev(series, t);
            bracket[usize::from(value > mass)] = t;
            let next = t - (value - mass) / slope;
            let has_converged = (next - t).abs() < 1e-8;
            t = if (bracket[0]..=bracket[1]).contains(&next) {
                next
            } else {
                bracket[0].midpoint(bracket[1])
            };
            if has_converged {
                break;
            }
        }
        (low < high).then_some(low + (high - low) * 0.5 * (1.0 + t))
    }
}

/// For each owner of the panels, the integral of `exp(f)` or of each of the `moments`, in the units of its total.
fn integrate(moments: Option<Moments>, panels: &[Panel], totals: &[Scaled]) -> Vec<f64> {
    let Some((moments, width)) = moments else { return totals.iter().map(|total| total.mass).collect() };
    let mut sums = vec![0.0; width * totals.len()];
    vectorized!(simd => survey(simd, moments, (panels, totals, width), #[inline(always)] |at, k, values| {
        sums[panels[at].owner * width + k] += panels[at].weight * mean(simd, values);
    }));
    sums
}

/// A series and its slope, by Clenshaw's recurrence.
fn chebyshev(series: &Series, t: f64) -> [f64; 2] {
    let [b1, b2, d1, d2] = series[1..].iter().rfold([0.0; 4], |[b1, b2, d1, d2], c| {
        [2.0 * t * b1 + (c - b2), b1, 2.0 * t * d1 + (2.0 * b1 - d2), d1]
    });
    [t * b1 - b2 + series[0], t * d1 - d2 + b1]
}
