//! The values of a feature's parameters that put it where the residuals show one. They are solved for
//! numerically, so it does not matter how the formula spells a place, a width or a frequency.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use super::residuals::Sign;
use super::start::within;
use crate::model::{Feature, Model, Motif, Parameter, Probe};

/// A peak's slope halves between these shares of the stretch that shows it, from its centre.
const FLANK: [f64; 2] = [0.35, 0.7];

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
        let (phase, shapes) = (phases.first().copied(), unknown(&feature.shapes));
        let is_open = !movers.is_empty() || feature.motif == Motif::Peak && !shapes.is_empty();
        (is_open && ends[0] < ends[1]).then_some(Self { model, feature, probe, ends, movers, phase, shapes })
    }

    /// The parameters that it sets.
    pub fn params(&self) -> impl Iterator<Item = usize> {
        self.movers.iter().chain(&self.shapes).copied().chain(self.phase)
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
            if let Some(value) = found.filter(|&value| self.model.parameters[i].chart.can_start(value)) {
                values[i] = value;
                return true;
            }
            trial[i] = values[i];
        }
        false
    }

    /// `values` with the feature where `sign` shows one, if its bounds allow that. Its heights stay.
    pub fn placed(&mut self, values: &[f64], sign: &Sign) -> Option<Vec<f64>> {
        let mut trial = values.to_vec();
        // The shape must be seen, whatever its height.
        for i in (0..trial.len()).filter(|&i| values[i].is_nan() || self.feature.heights.contains(&i)) {
            trial[i] = within(self.model, i, 1.0);
        }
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

    /// The lowest and the highest frequency that the bounds allow.
    pub fn band(&mut self, values: &[f64]) -> [f64; 2] {
        let (i, mut trial) = (self.movers[0], values.to_vec());
        let parameter = &self.model.parameters[i];
        let (lower, upper) = (parameter.lower, parameter.upper);
        // A period may reach 0 between its bounds.
        let frequencies = [lower, upper, 0f64.clamp(lower, upper)].map(|end| {
            trial[i] = end;
            self.probe.at(&trial, self.ends[1], 0.0).slope.abs()
        });
        let is_open = frequencies.iter().any(|x| x.is_nan());
        let lowest = frequencies.into_iter().fold(f64::INFINITY, f64::min);
        let highest = if is_open { f64::INFINITY } else { frequencies.into_iter().fold(0.0, f64::max) };
        [if lowest < highest { lowest } else { 0.0 }, highest]
    }
}
