//! The values of a feature's parameters that put it where the residuals show one. They are solved for
//! numerically, so it does not matter how the formula spells a place, a width or a frequency.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use super::residuals::Sign;
use crate::data::Table;
use crate::fit::start::within;
use crate::model::{Feature, Model, Motif, Parameter, Probe};

/// A peak's slope halves between these shares of the stretch that shows it, from its centre.
const FLANK: [f64; 2] = [0.35, 0.7];
/// A peak whose slope at its centre is over this share of that on its flank has its top to one side.
const LOPSIDED: f64 = 0.5;

/// The value nearest 1, and positive if possible, at which `miss` changes sign and is below `tolerance`.
fn root(parameter: &Parameter, tolerance: f64, mut miss: impl FnMut(f64) -> f64) -> Option<f64> {
    let rung = |k: i32| if k < -32 { 0.0 } else { 2f64.powi(16 * k) };
    let outward = (0..32).flat_map(|k| [k, -1 - k]).chain([-33]);
    let brackets = [1.0, -1.0].into_iter().flat_map(|sign| outward.clone().map(move |k| (sign, k)));
    for (sign, k) in brackets {
        let ends = [rung(k), rung(k + 1)].map(|size| (sign * size).clamp(parameter.lower, parameter.upper));
        let [mut near, mut far] = ends.map(|end| end.abs().to_bits());
        let mut at = |bits: u64| miss(sign * f64::from_bits(bits));
        let is_above = at(near) > 0.0;
        if near == far || is_above == (at(far) > 0.0) {
            continue;
        }
        while near.abs_diff(far) > 1 {
            let middle = near.midpoint(far);
            *(if (at(middle) > 0.0) == is_above { &mut near } else { &mut far }) = middle;
        }
        if at(near).abs() < tolerance {
            return Some(sign * f64::from_bits(near));
        }
    }
    None
}

/// Moves two parameters until both `misses` vanish, by Newton's method on differences. `None` if that leads
/// to no valid start.
fn solve_pair(
    model: &Model,
    pair: [usize; 2],
    values: &mut [f64],
    mut misses: impl FnMut(&[f64]) -> [f64; 2],
) -> Option<()> {
    const STEPS: usize = 6;
    for _ in 0..STEPS {
        let here = misses(values);
        let [[a, c], [b, d]] = pair.map(|i| {
            let mut beside = values.to_vec();
            let step = if values[i] == 0.0 { 1.0 } else { 1e-4 * values[i] };
            beside[i] += step;
            let there = misses(&beside);
            [0, 1].map(|k| (there[k] - here[k]) / step)
        });
        values[pair[0]] -= (d * here[0] - b * here[1]) / (a * d - b * c);
        values[pair[1]] -= (a * here[1] - c * here[0]) / (a * d - b * c);
    }
    let is_valid = |&i: &usize| {
        let parameter = &model.parameters[i];
        parameter.transform.can_start(values[i]) && (parameter.lower..=parameter.upper).contains(&values[i])
    };
    pair.iter().all(is_valid).then_some(())
}

/// The angles of a wave such as `cos(d / wavelength)`, at some frequency. It is a plain wave along these.
pub(super) struct Warp {
    pub angles: Vec<f64>,
    /// The middle of the covariate, with the angle and its slope there.
    middle: f64,
    angle: f64,
    slope: f64,
}

impl Warp {
    /// A band of frequencies in the middle of the covariate, as one along the angles.
    pub fn band(&self, band: [f64; 2]) -> [f64; 2] {
        band.map(|frequency| frequency / self.slope.abs())
    }

    /// A wave along the angles, as it is in the middle of the covariate.
    pub fn undo(&self, sign: Sign) -> Sign {
        let phase = sign.phase + sign.frequency * (self.angle - sign.centre);
        let phase = if self.slope > 0.0 { phase } else { PI - phase };
        Sign { centre: self.middle, frequency: sign.frequency * self.slope.abs(), phase, ..sign }
    }
}

pub(super) struct Placer<'a> {
    model: &'a Model,
    pub feature: &'a Feature,
    probe: Probe,
    /// The extremes of the covariate.
    pub ends: [f64; 2],
    /// The parameters with no start that move it, or set its frequency; then a wave's phase; then the rest.
    movers: Vec<usize>,
    phase: Option<usize>,
    shapes: Vec<usize>,
    /// Those that begin at 0, where a peak does not move with other covariates.
    drifts: Vec<usize>,
}

impl<'a> Placer<'a> {
    /// `row` stands for the other columns. `None` if there is nothing to place.
    pub fn new(
        model: &'a Model,
        feature: &'a Feature,
        known: &[bool],
        values: &[f64],
        (row, ends): (&[f64], [f64; 2]),
    ) -> Option<Self> {
        let unknown = |params: &[usize]| Vec::from_iter(params.iter().copied().filter(|&i| !known[i]));
        let (mut probe, mut movers, mut phases) =
            (Probe::new(model, feature, row), unknown(&feature.places), vec![]);
        // A parameter that other features share is moved only if there is no other.
        movers.sort_by_key(|&i| std::cmp::Reverse(i));
        if feature.motif == Motif::Wave {
            let mut generic: Vec<f64> = values.iter().map(|&x| if x.is_nan() { 1.0 } else { x }).collect();
            let slope = probe.at(&generic, ends[1], 0.0).slope;
            phases.extend(movers.extract_if(.., |&mut i| {
                let own = std::mem::replace(&mut generic[i], 1.5);
                let is_phase = probe.at(&generic, ends[1], 0.0).slope == slope;
                generic[i] = own;
                is_phase
            }));
            movers.reverse();
        }
        let mut drifts = unknown(&feature.drifts);
        if drifts.len() == movers.len() {
            drifts.clear();
        }
        movers.retain(|i| !drifts.contains(i));
        let (phase, shapes) = (phases.first().copied(), unknown(&feature.shapes));
        let is_open = !movers.is_empty() || feature.motif == Motif::Peak && !shapes.is_empty();
        (is_open && ends[0] < ends[1]).then_some(Self {
            model,
            feature,
            probe,
            ends,
            movers,
            phase,
            shapes,
            drifts,
        })
    }

    /// The parameters that it sets.
    pub fn params(&self) -> impl Iterator<Item = usize> {
        self.movers.iter().chain(&self.shapes).chain(&self.drifts).copied().chain(self.phase)
    }

    /// All that say where the feature is and what it is like, with a start or without.
    pub fn pins(&self) -> impl Iterator<Item = usize> + use<'a> {
        self.feature.places.iter().chain(&self.feature.shapes).copied()
    }

    pub fn is_movable(&self) -> bool {
        !self.movers.is_empty()
    }

    /// Whether only the sign of its frequency can turn a wave over.
    pub fn has_direction(&self) -> bool {
        let is_signless =
            |&i: &usize| self.model.parameters[i].lower >= 0.0 || self.model.parameters[i].upper <= 0.0;
        self.phase.is_none()
            && self.feature.heights.iter().all(is_signless)
            && !self.movers.iter().all(is_signless)
    }

    pub fn is_damped(&self) -> bool {
        !self.shapes.is_empty()
    }

    /// Whether a wave has a second parameter for how its frequency changes.
    pub fn is_chirped(&self) -> bool {
        self.movers.len() > 1
    }

    /// Whether it and another peak are the two directions of one spot, as of a star in an image.
    pub fn crosses(&self, other: &Self) -> bool {
        let (own, theirs) = (self.feature, other.feature);
        self.is_peak_beside(other) && own.column != theirs.column && own.heights == theirs.heights
    }

    /// Whether the same two parameters place it and another peak, as a centre and a splitting do.
    pub fn is_twin_of(&self, other: &Self) -> bool {
        self.is_peak_beside(other)
            && self.feature.column == other.feature.column
            && self.movers.len() > 1
            && self.movers == other.movers
    }

    fn is_peak_beside(&self, other: &Self) -> bool {
        let is_peak = |placer: &Self| placer.feature.motif == Motif::Peak && placer.is_movable();
        is_peak(self) && is_peak(other) && self.feature.leaf == other.feature.leaf
    }

    /// The `values` with it and its twin at these two `centres`.
    pub fn placed_with(&mut self, twin: &mut Self, values: &[f64], centres: [f64; 2]) -> Option<Vec<f64>> {
        let mut placed = values.to_vec();
        solve_pair(self.model, [self.movers[0], self.movers[1]], &mut placed, |values| {
            [self.probe.at(values, centres[0], 0.0).step, twin.probe.at(values, centres[1], 0.0).step]
        })?;
        Some(placed)
    }

    /// The other covariate that a peak drifts with, if that drift has no start.
    pub fn drifting_column(&self) -> Option<usize> {
        self.feature.others.first().copied().filter(|_| !self.drifts.is_empty())
    }

    /// The `values` with a drifting peak through two `points`: each a centre, and the value of that `column`.
    pub fn placed_through(
        &mut self,
        values: &[f64],
        column: usize,
        points: [[f64; 2]; 2],
    ) -> Option<Vec<f64>> {
        let mut placed = values.to_vec();
        solve_pair(self.model, [self.movers[0], self.drifts[0]], &mut placed, |values| {
            points.map(|[x, other]| {
                self.probe.set_column(column, other);
                self.probe.at(values, x, 0.0).step
            })
        })?;
        Some(placed)
    }

    /// Makes it judge its shape where another column has this value.
    pub fn look_at(&mut self, column: usize, value: f64) {
        self.probe.set_column(column, value);
    }

    /// Whether a peak that was `placed` at `sign` has its top to one side of that, as a Gaussian's derivative has.
    pub fn is_lopsided(&mut self, placed: &[f64], sign: &Sign) -> bool {
        let visible = self.visible(placed);
        let [centre, flank] = [0.0, FLANK[0]]
            .map(|share| self.probe.at(&visible, sign.centre + share * sign.span, 0.0).response);
        self.feature.motif == Motif::Peak && self.is_movable() && centre.abs() > LOPSIDED * flank.abs()
    }

    /// The angles of the `table`'s rows, if it is a wave in some function of the covariates.
    pub fn warp(&mut self, values: &[f64], table: &Table) -> Option<Warp> {
        let (Motif::Wave, &[mover]) = (self.feature.motif, &self.movers[..]) else { return None };
        let ([low, high], mut values) = (self.ends, self.visible(values));
        let middle = low.midpoint(high);
        // The ratio of the frequencies at two places, which a warp fixes.
        let [bend, other] = [1.1, 1.0 / 1.1].map(|factor| {
            values[mover] *= factor;
            let [near, far] = [middle, high].map(|x| self.probe.at(&values, x, 0.0).slope);
            near / far
        });
        if !((bend / other - 1.0).abs() < 1e-9) || (bend - 1.0).abs() < 1e-9 && self.feature.others.is_empty()
        {
            return None;
        }
        let mut angle_of = |row: usize| {
            self.feature.others.iter().for_each(|&c| self.probe.set_column(c, table.columns[c][row]));
            self.probe.at(&values, table.columns[self.feature.column][row], 0.0).step
        };
        let angles: Vec<f64> = (0..table.len).map(&mut angle_of).collect();
        // The other columns go back to where the probe began.
        angle_of(table.len / 2);
        let local = self.probe.at(&values, middle, 0.0);
        let is_usable = local.slope.is_normal() && angles.iter().all(|angle| angle.is_finite());
        is_usable.then_some(Warp { angles, middle, angle: local.step, slope: local.slope })
    }

    /// The `values` with heights that let its shape be seen, and none missing.
    fn visible(&self, values: &[f64]) -> Vec<f64> {
        let is_hidden = |i: usize| values[i].is_nan() || self.feature.heights.contains(&i);
        (0..values.len()).map(|i| if is_hidden(i) { within(self.model, i, 1.0) } else { values[i] }).collect()
    }

    /// Sets the first of `params` that can bring `miss` to 0, and tells whether there is one.
    fn solve(
        &mut self,
        params: &[usize],
        values: &mut [f64],
        tolerance: f64,
        miss: impl Fn(&mut Probe, &[f64]) -> f64,
    ) -> bool {
        let mut trial = values.to_vec();
        for &i in params {
            let found = root(&self.model.parameters[i], tolerance, |value| {
                trial[i] = value;
                miss(&mut self.probe, &trial)
            });
            if let Some(value) = found.filter(|&value| self.model.parameters[i].transform.can_start(value)) {
                values[i] = value;
                return true;
            }
            trial[i] = values[i];
        }
        false
    }

    /// `values` with the feature where `sign` shows one, if its bounds allow that. Its heights stay.
    pub fn placed(&mut self, values: &[f64], sign: &Sign) -> Option<Vec<f64>> {
        let mut trial = self.visible(values);
        self.drifts.iter().for_each(|&i| trial[i] = within(self.model, i, 0.0));
        match self.feature.motif {
            Motif::Peak => self.place_peak(&mut trial, sign)?,
            Motif::Wave => self.place_wave(&mut trial, sign)?,
        }
        let mut placed = values.to_vec();
        self.params().for_each(|i| placed[i] = trial[i]);
        Some(placed)
    }

    fn place_peak(&mut self, values: &mut [f64], sign: &Sign) -> Option<()> {
        let (movers, shapes, mut centre) = (self.movers.clone(), self.shapes.clone(), sign.centre);
        if self.is_movable() {
            let miss = |probe: &mut Probe, values: &[f64]| {
                let local = probe.at(values, centre, 0.0);
                local.step / (local.slope * sign.span).abs()
            };
            self.solve(&movers, values, 0.1, miss).then_some(())?;
        } else {
            for _ in 0..8 {
                let local = self.probe.at(values, centre, 0.0);
                centre -= local.step / local.slope;
            }
        }
        self.solve(&shapes, values, 0.1, |probe, values| {
            let [near, far] = FLANK.map(|share| probe.at(values, centre + share * sign.span, 0.0).response);
            far / near - 0.5
        });
        Some(())
    }

    fn place_wave(&mut self, values: &mut [f64], sign: &Sign) -> Option<()> {
        let (movers, shapes) = (self.movers.clone(), self.shapes.clone());
        // The others, such as a chirp's, begin with no effect.
        movers[1..].iter().for_each(|&i| values[i] = within(self.model, i, 0.0));
        // A squared sine goes through two cycles in a turn of its angle.
        let [first, opposite] =
            [1.0, 1.0 + PI].map(|angle| self.probe.at(values, self.ends[0], angle).response);
        let cycles = if (first - opposite).abs() < 1e-9 * first.abs() { 2.0 } else { 1.0 };
        let miss = |probe: &mut Probe, values: &[f64]| {
            cycles * probe.at(values, sign.centre, 0.0).slope.abs() / sign.frequency - 1.0
        };
        self.solve(&movers, values, 1e-6, miss).then_some(())?;
        if let Some(later) = sign.later {
            solve_pair(self.model, [movers[0], movers[1]], values, |values| {
                let miss = |[x, frequency]: [f64; 2]| {
                    cycles * self.probe.at(values, x, 0.0).slope.abs() / frequency - 1.0
                };
                [[sign.centre, sign.frequency], later].map(miss)
            })?;
        }
        if sign.is_dip {
            values[movers[0]] = within(self.model, movers[0], -values[movers[0]]);
        }
        let start = self.ends[0];
        self.solve(&shapes, values, 0.1, |probe, values| {
            let [early, late] = [start, sign.centre].map(|x| probe.at(values, x, 1.0).response);
            late / early - 0.5
        });
        // The argument goes as `sin(cycles angle + lead)`.
        let [at_zero, at_quarter] =
            [0.0, FRAC_PI_2 / cycles].map(|angle| self.probe.at(values, sign.centre, angle).response);
        let lead = pxfm::f_atan2(-at_quarter, at_zero);
        let is_forward = self.probe.at(values, sign.centre, 0.0).slope > 0.0;
        let wanted = if is_forward { sign.phase } else { PI - sign.phase };
        let angle = (wanted - lead) / cycles;
        if !self.turn_to(values, sign.centre, angle) {
            self.turn_to(values, sign.centre, angle + PI);
        }
        Some(())
    }

    /// Sets the phase that gives this angle at `x`, up to whole turns: that nearest 0 or, if it is a time as
    /// in `w * (t - t0)`, nearest `x`.
    fn turn_to(&mut self, values: &mut [f64], x: f64, angle: f64) -> bool {
        let Some(phase) = self.phase else { return false };
        let mut trial = values.to_vec();
        trial[phase] = x;
        let is_time = self.probe.at(&trial, x, 0.0).step == 0.0;
        trial[phase] = within(self.model, phase, if is_time { x } else { 0.0 });
        let nearest = angle + TAU * ((self.probe.at(&trial, x, 0.0).step - angle) / TAU).round();
        [0.0, TAU, -TAU].into_iter().any(|turn| {
            self.solve(&[phase], values, 1e-3, |probe, values| probe.at(values, x, 0.0).step - nearest - turn)
        })
    }

    /// The `values` with the sign of each of a peak's shapes changed in turn. A lopsided one may face either way.
    pub fn mirrored(&self, values: &[f64]) -> Vec<Vec<f64>> {
        let can_turn = |&&i: &&usize| {
            self.feature.motif == Motif::Peak && within(self.model, i, -values[i]) == -values[i]
        };
        let turned = |&i: &usize| {
            let mut turned = values.to_vec();
            turned[i] = -values[i];
            turned
        };
        self.shapes.iter().filter(can_turn).map(turned).collect()
    }

    /// The same wave with its phase brought back by whole turns: toward 0, or off a bound that stopped it.
    pub fn rewound(&mut self, values: &[f64]) -> Vec<Vec<f64>> {
        const NUDGE: f64 = 0.05;
        let Some(phase) = self.phase else { return Vec::new() };
        let (x, parameter) = (self.ends[0], &self.model.parameters[phase]);
        let is_stopped = [parameter.lower, parameter.upper].contains(&values[phase]);
        let (angle, mut found) = (self.probe.at(values, x, 0.0).step, Vec::new());
        for nudge in if is_stopped { vec![NUDGE, -NUDGE] } else { vec![0.0] } {
            let mut turned = values.to_vec();
            if self.turn_to(&mut turned, x, angle + nudge)
                && (self.probe.at(&turned, x, 0.0).step - angle).abs() > 1.0
            {
                found.push(turned);
            }
        }
        found
    }

    /// The lowest and the highest frequency that the bounds allow, in the middle of the covariate.
    pub fn band(&mut self, values: &[f64]) -> [f64; 2] {
        let (i, mut trial) = (self.movers[0], values.to_vec());
        let parameter = &self.model.parameters[i];
        let (lower, upper) = (parameter.lower, parameter.upper);
        // A period may reach 0 between its bounds.
        let frequencies = [lower, upper, 0f64.clamp(lower, upper)].map(|end| {
            trial[i] = end;
            self.probe.at(&trial, self.ends[0].midpoint(self.ends[1]), 0.0).slope.abs()
        });
        let is_open = frequencies.iter().any(|x| x.is_nan());
        let lowest = frequencies.into_iter().fold(f64::INFINITY, f64::min);
        let highest = if is_open { f64::INFINITY } else { frequencies.into_iter().fold(0.0, f64::max) };
        [if lowest < highest { lowest } else { 0.0 }, highest]
    }
}
