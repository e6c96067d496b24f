//! Eight minimisations side by side, one in each lane.
//!
//! Near a minimum the trust region never binds, so all lanes take Newton's full step at once. A lane
//! that meets a bound, negative curvature or a poor step goes on under a [`Newton`] of its own.

use super::newton::{STEADY, blur, tolerance};
use super::{Bounds, Newton, Outcome, WELL_CONDITIONED};
use crate::math::cholesky::lanes::{backward, factor, forward};
use crate::math::linalg::packed;
use crate::math::simd::*;
use crate::vectorized;

/// Full steps converge quadratically, so a lane that needs more than these is in some trouble.
const FULL_STEPS: usize = 10;
const MAX_STEPS: usize = 40;

/// A set of lanes, a bit for each.
pub type LaneSet = u8;

/// The lanes of a set, in order.
pub fn lanes_of(set: LaneSet) -> impl Iterator<Item = usize> {
    let rests = std::iter::successors(Some(set), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as usize)
}

/// A point, and the objective there as [`Quadratic`](super::Quadratic) lays it out.
#[derive(Clone)]
struct Point {
    x: Vec<Lanes>,
    found: Vec<Lanes>,
}

pub struct Lockstep {
    /// Where to evaluate next, and the point before.
    trial: Point,
    last: Point,
    /// Each coordinate's lower and upper bound, and its reach.
    bounds: Vec<[Lanes; 3]>,
    /// The Cholesky factor of the Hessian at the trial, packed, with its diagonal inverted. A lane
    /// that has converged keeps its trial, and so its factor.
    factor: Vec<Lanes>,
    /// The squared distance from the trial to the minimum, in sigmas.
    decrement: Lanes,
    rows: Lanes,
    steps: usize,
    /// The lanes that take full steps, those that converged so, and those at work on their own.
    together: LaneSet,
    converged: LaneSet,
    alone: LaneSet,
    /// The lanes that converged on their own.
    returned: LaneSet,
    newtons: Vec<Newton>,
    full_steps: usize,
    room: Vec<f64>,
    bend: Vec<Lanes>,
    /// After [`Lockstep::finish`]: the minima, their values and their inverse Hessians, by rows.
    pub x: Vec<Lanes>,
    pub value: Lanes,
    pub covariance: Vec<Lanes>,
}

/// Adds Chebyshev's correction to a Newton `step` where it `is_wanted`. The change in the Hessian gives
/// the third derivatives along the last step, which is mostly where this one goes too.
#[inline(always)]
fn correct<S: Simd>(
    [last, now]: [&Point; 2],
    l: &[Lanes],
    (decrement, is_wanted): (V<S>, Mask<S>),
    step: &mut [Lanes],
    bend: &mut [Lanes],
) {
    let (simd, n, zero) = (decrement.simd, step.len(), splat(decrement.simd, 0.0));
    let (mut along, mut length) = (zero, zero);
    for i in 0..n {
        let moved = load(simd, &now.x[i]) - load(simd, &last.x[i]);
        along -= moved * load(simd, &now.found[1 + i]);
        for j in 0..n {
            let other = load(simd, &now.x[j]) - load(simd, &last.x[j]);
            length += moved * load(simd, &now.found[1 + n + packed(i, j)]) * other;
        }
    }
    // How much of the last step this one repeats.
    let (share, mut size) = (along / length, zero);
    for (i, bend) in bend.iter_mut().enumerate() {
        let mut sum = zero;
        for (j, step) in step.iter().enumerate() {
            let (at, moved) = (1 + n + packed(i, j), load(simd, &now.x[j]) - load(simd, &last.x[j]));
            sum += (load(simd, &now.found[at]) - load(simd, &last.found[at]))
                * (load(simd, step) - share * moved * 0.5);
        }
        (sum * share).store_array(bend);
    }
    forward(simd, l, bend);
    for y in &*bend {
        size += load(simd, y) * load(simd, y);
    }
    backward(simd, l, bend);
    let is_wanted = is_wanted & size.simd_lt(decrement * 0.25);
    for (step, bend) in step.iter_mut().zip(&*bend) {
        is_wanted.select(load(simd, step) - load(simd, bend), load(simd, step)).store_array(step);
    }
}

impl Lockstep {
    /// `is_cautious` is for each lane's [`Newton`]. On a curve, even full steps are left to that.
    pub fn new(n: usize, is_cautious: bool, is_curve: bool) -> Self {
        let (zeros, mut newton) = (|len| vec![[0.0; LANES]; len], Newton::new(n));
        newton.is_cautious = is_cautious;
        let point = Point { x: zeros(n), found: zeros(newton.at.all.len()) };
        Self {
            room: vec![0.0; point.found.len().max(n * n)],
            bend: zeros(n),
            trial: point.clone(),
            last: point,
            bounds: vec![[[0.0; LANES]; 3]; n],
            factor: zeros(n * (n + 1) / 2),
            decrement: [0.0; LANES],
            rows: [0.0; LANES],
            steps: 0,
            together: 0,
            converged: 0,
            alone: 0,
            returned: 0,
            newtons: vec![newton; LANES],
            full_steps: if is_curve { 0 } else { FULL_STEPS },
            x: zeros(n),
            value: [0.0; LANES],
            covariance: zeros(n * n),
        }
    }

    /// One that ends at a decrement of `slack`.
    pub fn rough(n: usize, slack: f64) -> Self {
        let mut this = Self::new(n, false, false);
        this.newtons.iter_mut().for_each(|newton| newton.slack = slack);
        this
    }

    /// Lets `set` write a lane's start and bounds.
    #[inline]
    pub fn place(&mut self, lane: usize, set: impl FnOnce(&mut [f64], &mut [Bounds])) {
        let Newton { trial, bounds, .. } = &mut self.newtons[lane];
        set(trial, bounds);
        for ((x, [lower, upper, reach]), (start, own)) in
            self.trial.x.iter_mut().zip(&mut self.bounds).zip(trial.iter().zip(bounds))
        {
            (x[lane], lower[lane], upper[lane], reach[lane]) = (*start, own.lower, own.upper, own.reach);
        }
    }

    /// Begins in the `lanes` that were placed. `rows` is as for [`Newton::begin`].
    pub fn begin(&mut self, lanes: LaneSet, rows: Lanes) {
        (self.together, self.converged, self.alone, self.returned) = (lanes, 0, 0, 0);
        (self.rows, self.steps) = (rows, 0);
    }

    /// Where to evaluate next, until every lane has ended.
    pub fn trial(&self) -> Option<&[Lanes]> {
        (self.together | self.alone != 0).then_some(&self.trial.x)
    }

    /// Takes the objective at the trial, an entry at a time.
    pub fn tell<'a>(&mut self, found: impl Fn(usize) -> &'a Lanes) {
        self.trial.found.iter_mut().enumerate().for_each(|(k, entry)| *entry = *found(k));
        let (mut onward, mut told) = (0, self.alone);
        if self.together != 0 {
            let [gained, full, ended] = self.judge().map(|set| set & self.together);
            for lane in lanes_of(self.together & !full) {
                self.hand_over(lane, gained >> lane & 1 == 1);
            }
            (onward, told) = (full & !ended, told | self.together & !full);
            (self.together, self.converged) = (onward, self.converged | ended);
        }
        if onward != 0 {
            self.last.x.copy_from_slice(&self.trial.x);
            self.last.found.copy_from_slice(&self.trial.found);
            for (trial, next) in self.trial.x.iter_mut().zip(&self.x) {
                lanes_of(onward).for_each(|lane| trial[lane] = next[lane]);
            }
        }
        self.alone = 0;
        for lane in lanes_of(told) {
            self.room.iter_mut().zip(&self.trial.found).for_each(|(to, from)| *to = from[lane]);
            let newton = &mut self.newtons[lane];
            match newton.tell(&self.room) {
                None => {
                    self.trial.x.iter_mut().zip(&newton.trial).for_each(|(to, from)| to[lane] = *from);
                    self.alone |= 1 << lane;
                }
                Some(outcome) => self.returned |= LaneSet::from(outcome == Outcome::Converged) << lane,
            }
        }
        self.steps += 1;
    }

    /// Readies a lane's own method to hear of the trial: as its start if it has `gained`, and else as
    /// its first step from the point before.
    fn hand_over(&mut self, lane: usize, gained: bool) {
        let newton = &mut self.newtons[lane];
        newton.begin(self.rows[lane], MAX_STEPS - self.steps);
        if !gained {
            newton.trial.iter_mut().zip(&self.last.x).for_each(|(to, from)| *to = from[lane]);
            self.room.iter_mut().zip(&self.last.found).for_each(|(to, from)| *to = from[lane]);
            newton.tell(&self.room);
        }
        newton.trial.iter_mut().zip(&self.trial.x).for_each(|(to, from)| *to = from[lane]);
    }

    /// Takes the full step from the trial to `x`. Gives the lanes whose last step gained as it should,
    /// those of them where this one is allowed, and those of them that it ends.
    fn judge(&mut self) -> [LaneSet; 3] {
        let (n, found) = (self.x.len(), &self.trial.found);
        let (l, step) = (&mut self.factor[..], &mut self.x[..]);
        let is_close: Lanes = self.rows.map(|rows| tolerance(rows).max(self.newtons[0].slack));
        let noise: Lanes = std::array::from_fn(|lane| blur(found[0][lane], self.rows[lane]));
        vectorized!(simd => {
            let (value, all) = (load(simd, &found[0]), Mask::splat(simd, true));
            let (gain, promised) = (load(simd, &self.last.found[0]) - value, load(simd, &self.decrement) * 0.5);
            let noise = load(simd, &noise);
            let mut gained = gain.simd_gt(promised * 0.25) | promised.simd_lt(noise) & gain.simd_gt(-noise);
            for entry in found {
                gained &= load(simd, entry).is_finite();
            }
            let (mut is_full, mut is_steady) = (value.is_finite(), Mask::splat(simd, self.steps > 0));
            // The step's room keeps the last factor's diagonal meanwhile.
            for i in 0..n {
                step[i] = l[packed(i, i)];
            }
            l.copy_from_slice(&found[1 + n..]);
            factor(simd, l, n);
            for i in 0..n {
                let (before, entry) = (load(simd, &step[i]), load(simd, &l[packed(i, i)]));
                is_full &= entry.simd_gt(0.0) & entry.is_finite();
                is_steady &= (before - entry).abs().simd_lt(entry * STEADY);
                (-load(simd, &found[1 + i])).store_array(&mut step[i]);
            }
            forward(simd, l, step);
            let (mut decrement, mut is_negligible) = (splat(simd, 0.0), all);
            for y in &*step {
                decrement += load(simd, y) * load(simd, y);
            }
            backward(simd, l, step);
            let is_far = decrement.simd_ge(load(simd, &is_close));
            if self.steps > 0 && is_far.any_true() {
                correct([&self.last, &self.trial], l, (decrement, is_far), step, &mut self.bend);
            }
            for (i, step) in step.iter_mut().enumerate() {
                let (by, [lower, upper, reach]) = (load(simd, step), &self.bounds[i]);
                let (next, reach) = (load(simd, &self.trial.x[i]) + by, load(simd, reach));
                is_full &= next.simd_gt(load(simd, lower)) & next.simd_lt(load(simd, upper)) & by.abs().simd_le(reach);
                is_negligible &= by.abs().simd_le(reach.is_finite().select(splat(simd, 1e-8), next.abs() * 1e-12));
                next.store_array(step);
            }
            decrement.store_array(&mut self.decrement);
            (value - decrement * 0.5).store_array(&mut self.value);
            // The last step is too short to change the Hessian, so it needs no evaluation.
            let ends = decrement.simd_lt(load(simd, &is_close)) & (is_steady | is_negligible);
            let gained = if self.steps == 0 { all } else { gained };
            let may_go_on = Mask::splat(simd, self.steps < self.full_steps);
            let full = gained & is_full & (ends | may_go_on);
            [gained.to_bitmask() as LaneSet, full.to_bitmask() as LaneSet, (full & ends).to_bitmask() as LaneSet]
        })
    }

    /// Sets each lane's best point and value alone, and gives the lanes where those are a minimum's.
    pub fn reached(&mut self) -> LaneSet {
        for lane in lanes_of(!self.converged) {
            let newton = &self.newtons[lane];
            self.x.iter_mut().zip(&newton.x).for_each(|(to, from)| to[lane] = *from);
            self.value[lane] = newton.at.value();
        }
        self.converged | self.returned
    }

    /// Sets the results, and gives the lanes that converged with a Hessian fit to be inverted.
    pub fn finish(&mut self) -> LaneSet {
        let (n, l) = (self.x.len(), &self.factor);
        let mut done = self.converged
            & vectorized!(simd => {
                let mut is_sound = Mask::splat(simd, true);
                for i in 0..n {
                    let row = &mut self.covariance[i * n..(i + 1) * n];
                    row.fill([0.0; LANES]);
                    row[i] = [1.0; LANES];
                    forward(simd, l, row);
                    backward(simd, l, row);
                    let (pivot, own) = (load(simd, &l[packed(i, i)]), load(simd, &self.trial.found[1 + n + packed(i, i)]));
                    is_sound &= (pivot * own * pivot).simd_lt(1.0 / WELL_CONDITIONED);
                }
                is_sound.to_bitmask() as LaneSet
            });
        for lane in lanes_of(self.returned) {
            let newton = &mut self.newtons[lane];
            done |= LaneSet::from(newton.covariance(&mut self.room[..n * n]) > WELL_CONDITIONED) << lane;
            self.covariance.iter_mut().zip(&self.room).for_each(|(to, from)| to[lane] = *from);
            self.x.iter_mut().zip(&newton.x).for_each(|(to, from)| to[lane] = *from);
            self.value[lane] = newton.at.value();
        }
        done
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_lane_finds_its_minimum_from_near_or_far() {
        // sqrt(1 + (a - lane)²) + (b - a)² / 2. Full steps diverge from beyond 1, and lane 7 has a bound.
        let mut lockstep = Lockstep::new(2, false, false);
        for lane in 0..LANES {
            lockstep.place(lane, |x, bounds| {
                x.copy_from_slice(&[lane as f64 * 0.7, 1.0]);
                bounds[0] = Bounds::new(-50.0, 6.5);
            });
        }
        lockstep.begin(LaneSet::MAX, [1.0; LANES]);
        while let Some(x) = lockstep.trial() {
            let at = |lane: usize| {
                let (d, e) = (x[0][lane] - lane as f64, x[1][lane] - x[0][lane]);
                let root = d.hypot(1.0);
                [root + e * e / 2.0, d / root - e, e, root.powi(-3) + 1.0, -1.0, 1.0]
            };
            let found: Vec<Lanes> = (0..6).map(|k| std::array::from_fn(|lane| at(lane)[k])).collect();
            lockstep.tell(|k| &found[k]);
        }
        assert_eq!(lockstep.finish(), LaneSet::MAX);
        assert!(lockstep.converged != 0 && lockstep.returned != 0);
        for lane in 0..LANES {
            let covariance = if lane < 7 { [1.0, 1.0, 1.0, 2.0] } else { [0.0, 0.0, 0.0, 1.0] };
            assert!(lockstep.x.iter().all(|x| (x[lane] - (lane as f64).min(6.5)).abs() < 1e-9));
            assert!(lockstep.covariance.iter().zip(covariance).all(|(a, b)| (a[lane] - b).abs() < 1e-6));
        }
    }
}
