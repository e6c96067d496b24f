//! Finds where the mass of `exp(f)` lies, and so where the first panels should meet.
//!
//! At a singular or an infinite end, the last stretch is taken as a power law.

use std::f64::consts::LN_2;
use std::sync::LazyLock;

use super::panel::{Panel, Scaled};
use crate::expr::{BLOCK, Machine, Rows};

/// The peaks that get panels of their own, and the kinks.
const MAX_PEAKS: usize = 24;
const MAX_KINKS: usize = 64;

/// Distances from 1e-100 to 1e100, each four times the last, and as many more on each side as reach 1e±180.
static LADDER: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let first = (0..SPARE_RUNGS).fold(1e-100, |d, _| d / 4.0);
    std::iter::successors(Some(first), |d| Some(d * 4.0)).take(333 + 2 * SPARE_RUNGS).collect()
});
const SPARE_RUNGS: usize = 133;

/// A shape at one set of arguments.
pub struct Integrand {
    /// Its row outputs at column 0 are `f`, and then the `kinks`, whose roots are its kinks and jumps.
    /// Its uniform outputs after the first are places where it may peak.
    pub machine: Machine,
    pub kinks: usize,
    /// A machine whose row outputs have roots at further such places, and their count.
    pub centres: Option<(Machine, usize)>,
    /// Places where a narrow peak may be.
    pub hints: Vec<f64>,
}

/// The ends of the first panels, and what stands for the mass beyond them on each side.
pub struct Outline {
    pub breaks: Vec<f64>,
    pub caps: [Option<Panel>; 2],
}

/// What the scan learns of one end.
struct End {
    /// Where the panels stop.
    cut: f64,
    /// Points beyond which a power law holds: its origin, and a second point nearer the end.
    power_law: Option<[f64; 2]>,
}

impl Integrand {
    /// Binds it to a density's arguments, of which the first two are the ends of the support.
    pub fn bind(&mut self, args: &[f64]) {
        self.machine.bind(args);
        self.centres.iter_mut().for_each(|(machine, _)| machine.bind(args));
        self.hints.splice(.., args[2..].iter().flat_map(|&x| [x, -x]).chain([0.0]));
        self.hints.extend(self.machine.outputs().skip(1));
    }

    /// One of the row outputs at a few points.
    pub fn at<const N: usize>(&mut self, output: usize, points: [f64; N]) -> [f64; N] {
        at(&mut self.machine, output, points)
    }

    /// The rungs of the ladder to look along. The outer ones serve only a formula with extreme numbers.
    fn ladder(&self) -> &'static [f64] {
        let is_extreme = |x: &f64| x.is_normal() && !(1e-70..1e70).contains(&x.abs());
        let spare = if self.hints.iter().any(is_extreme) { 0 } else { SPARE_RUNGS };
        &LADDER[spare..LADDER.len() - spare]
    }

    /// Adds to the hints the roots of the `centres` among sorted `points`.
    fn find_centres(&mut self, points: &[f64]) {
        let Some((machine, count)) = &mut self.centres else { return };
        for (output, values) in table(machine, points, *count).chunks(points.len()).enumerate() {
            self.hints.extend(roots(machine, output, points, values, true));
        }
    }

    /// Looks along the ladder of distances from `origin` for where the mass lies, on the way to `end`. Adds the
    /// rungs that matter to `seen`.
    fn walk(&mut self, origin: f64, direction: f64, reach: f64, end: f64, seen: &mut Vec<[f64; 2]>) -> End {
        let plain = End { cut: end, power_law: None };
        let is_plain = end.is_finite() && self.at(0, [end])[0].is_finite();
        if is_plain && reach.is_finite() {
            return plain;
        }
        let distances = &self.ladder()[..self.ladder().partition_point(|&d| d < reach)];
        let distances = &distances[distances.partition_point(|&d| d <= origin.abs() * 1e-15)..];
        if distances.is_empty() {
            return plain;
        }
        let points: Vec<f64> = distances.iter().map(|d| origin + direction * d).collect();
        let values = table(&mut self.machine, &points, 1);
        let mass = |k: usize| (values[k] + 2.0 * LN_2 * f64::from(k as i32)).max(f64::MIN);
        let (mut best, mut most) = (0, f64::MIN);
        for k in 0..points.len() {
            if mass(k) >= most {
                (best, most) = (k, mass(k));
            }
        }
        let kept = best.saturating_sub(20)..points.len().min(best + 31);
        seen.extend(kept.clone().map(|k| [points[k], values[k]]));
        if end.is_infinite() {
            let faded = 1 + (best..kept.end).rfind(|&k| !(mass(k) < most - 45.0)).unwrap_or(best);
            let cut = points[faded.min(kept.end - 1)];
            return End {
                cut,
                power_law: (faded == kept.end).then_some([origin, origin + 2.0 * (cut - origin)]),
            };
        }
        // Nearer than this, the spacing of floats would blur the distance to the end.
        let cut = end + direction * distances[kept.start].max(end.abs() * 1e-9).min(reach / 4.0);
        if is_plain { plain } else { End { cut, power_law: Some([end, end.midpoint(cut)]) } }
    }

    /// The hints at which `f` has a feature narrower than `step`, and `f` there.
    fn sharp_hints(&mut self, [low, high]: [f64; 2], step: f64) -> Vec<[f64; 2]> {
        let places = self.hints.iter().copied().filter(|&x| low < x && x < high);
        let mut points = Vec::with_capacity(5 * self.hints.len());
        places.for_each(|x| points.extend([0.0, -1.0, 1.0, -2.0, 2.0].map(|k| x + k * step)));
        if points.is_empty() {
            return Vec::new();
        }
        let values = table(&mut self.machine, &points, 1);
        let judge = |(x, f): (&[f64], &[f64])| {
            // Where it is smooth, a second difference goes as the square of its step.
            let (near, far) = (f[1] + f[2] - 2.0 * f[0], f[3] + f[4] - 2.0 * f[0]);
            let is_smooth = (far - 4.0 * near).abs() < 0.5 * near.abs() + 1e-13 * (1.0 + f[0].abs());
            (f[0].is_finite() && !(is_smooth && near.abs() < 1.0)).then_some([x[0], f[0]])
        };
        points.chunks(5).zip(values.chunks(5)).filter_map(judge).collect()
    }

    /// Narrows a bracket of a peak until `f` is nearly level across it; gives its place and width.
    fn zoom(&mut self, mut bracket: [f64; 2], mut best: [f64; 2]) -> [f64; 2] {
        for _ in 0..60 {
            let step = (bracket[1] - bracket[0]) / 15.0;
            let points: [f64; 16] = std::array::from_fn(|k| bracket[0] + step * k as f64);
            let values = self.at(0, points);
            best =
                (0..16).fold(best, |best, k| if values[k] > best[1] { [points[k], values[k]] } else { best });
            if values.iter().all(|&value| value > best[1] - 2.0) || step <= best[0].abs() * 1e-13 {
                break;
            }
            bracket = [bracket[0].max(best[0] - step), bracket[1].min(best[0] + step)];
        }
        [best[0], bracket[1] - bracket[0]]
    }

    /// A point that stands for the mass beyond the panels at one end.
    fn cap(&mut self, cut: f64, [origin, other]: [f64; 2]) -> Option<Panel> {
        let (values, distance) = (self.at(0, [cut, other]), cut - origin);
        if values[1] == f64::NEG_INFINITY {
            return None;
        }
        // The mass beyond a distance goes as that distance to this power.
        let log_ratio = pxfm::f_log((other - origin) / distance);
        let power = (values[1] - values[0]) / log_ratio + 1.0;
        let mass = if power * log_ratio < -1e-6 { (distance / power).abs() } else { f64::INFINITY };
        // The point of mean log-distance gives the derivative in the power too.
        let point = origin + distance * pxfm::f_exp((-1.0 / power).clamp(-12.0, 12.0));
        let weight = Some(mass * pxfm::f_exp(values[0] - self.at(0, [point])[0])).filter(|w| w.is_finite());
        let sum = Scaled { shift: values[0].max(f64::MIN), mass };
        Some(Panel {
            owner: 0,
            ends: [weight.map_or(cut, |_| point); 2],
            weight: weight.unwrap_or(mass),
            sum,
        })
    }

    pub fn outline(&mut self, [low, high]: [f64; 2]) -> Outline {
        let (mut seen, origin) = (Vec::new(), [low, high].into_iter().find(|x| x.is_finite()).unwrap_or(0.0));
        let ends = [(low, 1.0), (high, -1.0)].map(|(end, inward)| match end.is_finite() {
            true => self.walk(end, inward, high - low, end, &mut seen),
            false => self.walk(origin, -inward, f64::INFINITY, end, &mut seen),
        });
        let (mut first, mut last) = (ends[0].cut, ends[1].cut);
        let step = (last - first) / (BLOCK - 1) as f64;
        let mut points: Vec<f64> = (0..BLOCK as i32).map(|k| first + step * f64::from(k)).collect();
        points[BLOCK - 1] = last;
        let given = self.hints.len();
        if self.centres.is_some() {
            let mut all = points.clone();
            merge(&mut all, seen.iter().map(|point| point[0]).collect());
            self.find_centres(&all);
        }
        let sharp = self.sharp_hints([low, high], step);
        self.hints.truncate(given);
        seen.extend(&sharp);
        // A peak at a hint may lie beyond where the mass seemed to have faded.
        let top = seen.iter().fold(f64::MIN, |top, point| top.max(point[1]));
        for &[x, _] in sharp.iter().filter(|point| point[1] > top - 60.0) {
            first = if low.is_infinite() && x < first { origin + 8.0 * (x - origin) } else { first };
            last = if high.is_infinite() && x > last { origin + 8.0 * (x - origin) } else { last };
        }
        let is_inside = |x: &f64| first < *x && *x < last;
        merge(&mut points, seen.iter().map(|point| point[0]).filter(is_inside).collect());

        let (table, n) = (table(&mut self.machine, &points, 1 + self.kinks), points.len());
        let mut breaks = Vec::with_capacity(32);
        breaks.extend((1..4).map(|k| first + (last - first) * f64::from(k) / 4.0));
        breaks.extend(sharp.iter().map(|point| point[0]));
        for (output, kink) in table.chunks(n).enumerate().skip(1) {
            breaks.extend(roots(&mut self.machine, output, &points, kink, false));
        }
        let surround = |breaks: &mut Vec<f64>, centre: f64, width: f64| {
            let distances = std::iter::successors(Some(width.max(1e-300)), |d| Some(d * 4.0));
            for distance in distances.take_while(|&d| d < last - first) {
                breaks.extend([centre - distance, centre + distance].into_iter().filter(is_inside));
            }
        };
        for k in peaks(&table[..n]) {
            let sides = [k.saturating_sub(1), (k + 1).min(n - 1)];
            let bracket = sides.map(|k| points[k]);
            let [centre, width] = self.zoom(bracket, [points[k], table[k]]);
            // A peak that the scan resolves well needs no panels of its own.
            if width < bracket[1] - bracket[0] {
                surround(&mut breaks, centre, width);
            } else if sides.iter().any(|&side| table[k] - table[side] > 1e-2) {
                breaks.push(centre);
            }
        }
        for (end, [centre, _]) in ends.iter().filter_map(|end| Some((end, end.power_law?))) {
            let gap = (end.cut - centre).abs();
            surround(&mut breaks, centre, if centre == low || centre == high { gap } else { gap.min(1.0) });
        }
        breaks.retain(is_inside);
        breaks.extend([first, last]);
        breaks.sort_unstable_by(f64::total_cmp);
        breaks.dedup();
        let caps = [(&ends[0], first), (&ends[1], last)]
            .map(|(end, cut)| self.cap(cut, end.power_law.filter(|_| cut == end.cut)?));
        Outline { breaks, caps }
    }
}

/// One of a machine's row outputs at a few points.
fn at<const N: usize>(machine: &mut Machine, output: usize, points: [f64; N]) -> [f64; N] {
    let rows = Rows::new([&points[..]], N);
    machine.block(&rows, 0).values(output).try_into().expect("they fit one block")
}

/// Each row output in turn, at all the points.
fn table(machine: &mut Machine, points: &[f64], outputs: usize) -> Vec<f64> {
    let (rows, mut table) = (Rows::new([points], points.len()), vec![0.0; outputs * points.len()]);
    for start in (0..points.len()).step_by(BLOCK) {
        let block = machine.block(&rows, start);
        for (k, column) in table.chunks_mut(points.len()).enumerate() {
            column[start..][..block.values(k).len()].copy_from_slice(block.values(k));
        }
    }
    table
}

/// The roots of a row output between the `points` at which it has these `values`. Unless it `must_close_in`,
/// one that the secant method misses is left rough: the panels close in on a kink by themselves.
fn roots(
    machine: &mut Machine,
    output: usize,
    points: &[f64],
    values: &[f64],
    must_close_in: bool,
) -> Vec<f64> {
    let crossings = (1..points.len()).filter(|&k| (values[k - 1] < 0.0) != (values[k] < 0.0));
    let root = |k: usize| {
        let (mut bracket, mut values) = ([points[k - 1], points[k]], [values[k - 1], values[k]]);
        for _ in 0..if must_close_in { 4 } else { 0 } {
            let inner: [f64; 17] =
                std::array::from_fn(|j| bracket[0] + (bracket[1] - bracket[0]) * j as f64 / 16.0);
            let found = at(machine, output, inner);
            if let Some(j) = (1..17).find(|&j| (found[j - 1] < 0.0) != (found[j] < 0.0)) {
                (bracket, values) = ([inner[j - 1], inner[j]], [found[j - 1], found[j]]);
            }
        }
        let mut x = bracket;
        for _ in 0..8 {
            let next = x[1] - values[1] * ((x[1] - x[0]) / (values[1] - values[0]));
            if !(bracket[0] <= next && next <= bracket[1]) || next == x[1] {
                break;
            }
            (x, values) = ([x[1], next], [values[1], at(machine, output, [next])[0]]);
        }
        x[1]
    };
    crossings.take(MAX_KINKS).map(root).collect()
}

/// Adds `others` to sorted `points`, keeping them sorted and distinct.
pub fn merge(points: &mut Vec<f64>, mut others: Vec<f64>) {
    if others.is_empty() {
        return;
    }
    others.sort_unstable_by(f64::total_cmp);
    let mut end = points.len();
    points.resize(end + others.len(), 0.0);
    for (before, &x) in others.iter().enumerate().rev() {
        let at = points[..end].partition_point(|&point| point < x);
        points.copy_within(at..end, at + before + 1);
        (points[at + before], end) = (x, at);
    }
    points.dedup();
}

/// The places of the highest local maxima.
fn peaks(values: &[f64]) -> Vec<usize> {
    let (mut peaks, mut is_rising) = (Vec::new(), true);
    for (k, pair) in values.windows(2).enumerate() {
        if std::mem::replace(&mut is_rising, pair[1] > pair[0]) && !is_rising {
            peaks.push(k);
        }
    }
    peaks.extend(is_rising.then_some(values.len() - 1));
    peaks.retain(|&k| values[k].is_finite());
    peaks.sort_unstable_by(|&a, &b| values[b].total_cmp(&values[a]));
    peaks.truncate(MAX_PEAKS);
    peaks
}
