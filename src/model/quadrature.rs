//! The integral of `exp(f)` over an interval, as Chebyshev panels.
//!
//! A scan finds the peaks, whose widths set the first panels. Each panel is halved until its series
//! has converged. At a singular or an infinite end, the last stretch is taken as a power law.

use std::f64::consts::PI;
use std::sync::LazyLock;

use super::invert::rank;
use crate::vectorized;

/// The points of a panel, its ends included.
const POINTS: usize = 24;
const MAX_PANELS: usize = 4000;
/// The peaks that get panels of their own.
const MAX_PEAKS: usize = 24;

/// Evaluates `f` at each point.
pub type Integrand<'a> = &'a mut dyn FnMut(&[f64]) -> Vec<f64>;

struct Rule {
    nodes: [f64; POINTS],
    /// Row `j` holds what the value at node `j` adds to each Chebyshev coefficient.
    transform: [[f64; POINTS]; POINTS],
    /// The nodes and weights of Fejér's first rule, which leaves out the ends.
    open: [[f64; 2]; POINTS],
}

/// The rule of Clenshaw and Curtis on [-1, 1].
static RULE: LazyLock<Rule> = LazyLock::new(|| {
    let n = (POINTS - 1) as f64;
    let cos = |j: usize, k: usize| pxfm::f_cos(PI * ((POINTS - 1 - j) * k % (2 * POINTS - 2)) as f64 / n);
    let half = |i: usize| if i == 0 || i == POINTS - 1 { 0.5 } else { 1.0 };
    let transform: [[f64; POINTS]; POINTS] =
        std::array::from_fn(|j| std::array::from_fn(|k| 2.0 / n * half(j) * half(k) * cos(j, k)));
    let open = std::array::from_fn(|j| {
        let angle = PI * (j as f64 + 0.5) / POINTS as f64;
        let waves = (2..POINTS).step_by(2).map(|k| pxfm::f_cos(k as f64 * angle) / (k * k - 1) as f64);
        [-pxfm::f_cos(angle), 2.0 / POINTS as f64 * (1.0 - 2.0 * waves.sum::<f64>())]
    });
    Rule { nodes: std::array::from_fn(|j| cos(j, 1)), transform, open }
});

/// The point of a panel at `t` in [-1, 1], measured from the nearer end.
fn place([low, high]: [f64; 2], t: f64) -> f64 {
    if t < 0.0 { low + (high - low) * 0.5 * (1.0 + t) } else { high - (high - low) * 0.5 * (1.0 - t) }
}

fn chebyshev(series: &[f64], t: f64) -> f64 {
    let (b1, b2) = series[1..].iter().rev().fold((0.0, 0.0), |(b1, b2), c| (2.0 * t * b1 + (c - b2), b1));
    t * b1 - b2 + series[0]
}

struct Panel {
    ends: [f64; 2],
    mass: f64,
    /// The mass from the lower end, and its slope, as series in the panel's own coordinate.
    integral: [f64; POINTS + 1],
    slope: [f64; POINTS],
    /// The mass below and above the panel.
    outside: [f64; 2],
}

impl Panel {
    fn new(ends: [f64; 2], values: &[f64]) -> Self {
        let half = (ends[1] - ends[0]) * 0.5;
        let slope = vectorized!(_ => {
            let mut slope = [0.0; POINTS];
            for (row, value) in RULE.transform.iter().zip(values) {
                for k in 0..POINTS {
                    slope[k] += row[k] * (value * half);
                }
            }
            slope
        });
        let at = |k: usize| slope.get(k).map_or(0.0, |c| if k == 0 { 2.0 * c } else { *c });
        let mut integral = [0.0; POINTS + 1];
        (1..=POINTS).for_each(|k| integral[k] = (at(k - 1) - at(k + 1)) / (2 * k) as f64);
        integral[0] = integral[1..].chunks(2).map(|pair| pair[0] - pair[1]).sum();
        Self { ends, mass: integral.iter().sum(), integral, slope, outside: [0.0; 2] }
    }

    fn error(&self) -> f64 {
        self.slope[POINTS - 3..].iter().map(|c| c.abs()).sum()
    }
}

/// Masses are in units of `exp(shift)`.
pub struct Integral {
    panels: Vec<Panel>,
    /// For each power-law end, a point and a weight that stand for it in a sum.
    caps: Vec<[f64; 2]>,
    pub shift: f64,
    total: f64,
}

/// What the scan learns of one end.
struct End {
    /// Where the panels stop.
    cut: f64,
    /// Points beyond which a power law holds: its origin, and a second point nearer the end.
    power_law: Option<[f64; 2]>,
}

/// Distances from 1e-100 to 1e100, each four times the last.
fn ladder() -> impl Iterator<Item = f64> {
    std::iter::successors(Some(1e-100), |d| Some(d * 4.0)).take(333)
}

/// Looks along a ladder of distances from `origin` for where the mass lies, on the way to `end`.
fn survey(f: Integrand, origin: f64, direction: f64, reach: f64, end: f64, scan: &mut Vec<[f64; 2]>) -> End {
    if end.is_finite() && f(&[end])[0].is_finite() && reach.is_finite() {
        return End { cut: end, power_law: None };
    }
    let distances: Vec<f64> = ladder().filter(|&d| d < reach && d > origin.abs() * 1e-15).collect();
    let points: Vec<f64> = distances.iter().map(|d| origin + direction * d).collect();
    let values = f(&points);
    let masses: Vec<f64> = values
        .iter()
        .zip(0..)
        .map(|(value, k)| (value + 2.0 * std::f64::consts::LN_2 * f64::from(k)).max(f64::MIN))
        .collect();
    let Some(best) = (0..masses.len()).max_by(|&a, &b| masses[a].total_cmp(&masses[b])) else {
        return End { cut: end, power_law: None };
    };
    let kept = best.saturating_sub(20)..masses.len().min(best + 31);
    scan.extend(kept.clone().map(|k| [points[k], values[k]]));
    if end.is_infinite() {
        let faded =
            (best..kept.end).find(|&k| masses[k..kept.end].iter().all(|&mass| mass < masses[best] - 45.0));
        let cut = points[faded.unwrap_or(kept.end - 1)];
        return End { cut, power_law: faded.is_none().then_some([origin, origin + 2.0 * (cut - origin)]) };
    }
    if f(&[end])[0].is_finite() {
        return End { cut: end, power_law: None };
    }
    // Nearer than this, the spacing of floats would blur the distance to the end.
    let cut = end + direction * distances[kept.start].max(end.abs() * 1e-9).min(reach / 4.0);
    End { cut, power_law: Some([end, end.midpoint(cut)]) }
}

/// Narrows a bracket of a peak until `f` is nearly level across it; gives its place, height and width.
fn zoom(f: Integrand, mut bracket: [f64; 2], mut best: [f64; 2]) -> [f64; 3] {
    for _ in 0..60 {
        let points: Vec<f64> =
            (0..16).map(|k| bracket[0] + (bracket[1] - bracket[0]) * f64::from(k) / 15.0).collect();
        let (values, step) = (f(&points), (bracket[1] - bracket[0]) / 15.0);
        best = points
            .iter()
            .zip(&values)
            .fold(best, |best, (&x, &value)| if value > best[1] { [x, value] } else { best });
        if values.iter().all(|&value| value > best[1] - 2.0) || step <= best[0].abs() * 1e-13 {
            break;
        }
        bracket = [bracket[0].max(best[0] - step), bracket[1].min(best[0] + step)];
    }
    [best[0], best[1], bracket[1] - bracket[0]]
}

impl Integral {
    /// `hints` are places where a narrow peak may be. The total is NaN if the integral has no value.
    pub fn new(f: Integrand, [low, high]: [f64; 2], hints: &[f64]) -> Self {
        let mut scan = Vec::new();
        let origin = [low, high].into_iter().find(|end| end.is_finite()).unwrap_or(0.0);
        let ends = [(low, 1.0), (high, -1.0)].map(|(end, inward)| match end.is_finite() {
            true => survey(f, end, inward, high - low, end, &mut scan),
            false => survey(f, origin, -inward, f64::INFINITY, end, &mut scan),
        });
        let hints: Vec<f64> = hints.iter().flat_map(|&x| [x, -x]).filter(|&x| low < x && x < high).collect();
        let (mut first, mut last) = (ends[0].cut, ends[1].cut);
        let mut points: Vec<f64> =
            (0..=255).map(|k| first + (last - first) * f64::from(k) / 255.0).chain(hints).collect();
        points[255] = last;
        scan.extend(points.iter().zip(f(&points)).map(|(&x, value)| [x, value]));
        // A peak at a hint may lie beyond where the mass seemed to have faded.
        let top = scan.iter().fold(f64::MIN, |top, point| top.max(point[1]));
        for &[x, _] in scan[scan.len() + 256 - points.len()..].iter().filter(|point| point[1] > top - 60.0) {
            first = if low.is_infinite() && x < first { origin + 8.0 * (x - origin) } else { first };
            last = if high.is_infinite() && x > last { origin + 8.0 * (x - origin) } else { last };
        }
        scan.retain(|point| (first..=last).contains(&point[0]) && !point[1].is_nan());
        scan.sort_by(|a, b| a[0].total_cmp(&b[0]));
        scan.dedup_by_key(|point| point[0]);

        let neighbours = |k: usize| [scan[k.saturating_sub(1)], scan[(k + 1).min(scan.len() - 1)]];
        let is_peak =
            |&k: &usize| (k == 0 || scan[k][1] > neighbours(k)[0][1]) && scan[k][1] >= neighbours(k)[1][1];
        let mut peaks: Vec<usize> =
            (0..scan.len()).filter(is_peak).filter(|&k| scan[k][1].is_finite()).collect();
        peaks.sort_by(|&a, &b| scan[b][1].total_cmp(&scan[a][1]));
        let (mut breaks, mut shift) = (vec![first, last], f64::NEG_INFINITY);
        let mut surround = |centre: f64, width: f64| {
            let distances = std::iter::successors(Some(width.max(1e-300)), |d| Some(d * 4.0))
                .take_while(|&d| d < last - first);
            breaks
                .extend(distances.flat_map(|d| [centre - d, centre + d]).filter(|&x| first < x && x < last));
        };
        for &k in peaks.iter().take(MAX_PEAKS) {
            let bracket = neighbours(k).map(|point| point[0]);
            let [centre, height, width] = zoom(f, bracket, scan[k]);
            // A peak that the scan resolves well needs no panels of its own.
            if width < bracket[1] - bracket[0] || width < (last - first) / 500.0 {
                surround(centre, width);
            }
            shift = shift.max(height);
        }
        for (end, [centre, _]) in ends.iter().filter_map(|end| Some((end, end.power_law?))) {
            surround(
                centre,
                if centre == low || centre == high { (end.cut - centre).abs() } else { 1.0 }
                    .min((end.cut - centre).abs()),
            );
        }
        breaks.extend((1..4).map(|k| first + (last - first) * f64::from(k) / 4.0));
        breaks.sort_by(f64::total_cmp);
        breaks.dedup();

        let mut this = Self { panels: Vec::new(), caps: Vec::new(), shift, total: f64::NAN };
        let caps = [(&ends[0], first), (&ends[1], last)].map(|(end, cut)| this.cap(f, end, cut));
        if shift.is_finite() && (last - first).is_finite() && this.refine(f, &breaks) {
            let below = this.panels.iter_mut().fold(caps[0], |below, panel| {
                std::mem::replace(&mut panel.outside[0], below) + below + panel.mass
            });
            this.panels.iter_mut().rfold(caps[1], |above, panel| {
                std::mem::replace(&mut panel.outside[1], above) + above + panel.mass
            });
            this.total = below + caps[1];
        }
        this
    }

    /// The mass beyond the panels at one end.
    fn cap(&mut self, f: Integrand, end: &End, cut: f64) -> f64 {
        let Some([origin, other]) = end.power_law.filter(|_| cut == end.cut) else { return 0.0 };
        let (values, distance) = (f(&[cut, other]), cut - origin);
        if values[1] == f64::NEG_INFINITY {
            return 0.0;
        }
        // The mass beyond a distance goes as that distance to this power.
        let log_ratio = pxfm::f_log((other - origin) / distance);
        let power = (values[1] - values[0]) / log_ratio + 1.0;
        if !(power * log_ratio < -1e-6) {
            return f64::INFINITY;
        }
        let mass = pxfm::f_exp(values[0] - self.shift) * (distance / power).abs();
        // The point of mean log-distance gives the derivative in the power too.
        let point = origin + distance * pxfm::f_exp((-1.0 / power).clamp(-12.0, 12.0));
        self.caps.push([point, mass / pxfm::f_exp(f(&[point])[0] - self.shift)]);
        mass
    }

    /// Halves panels until each is exact to rounding, and tells whether that could be done.
    fn refine(&mut self, f: Integrand, breaks: &[f64]) -> bool {
        let mut pending: Vec<[f64; 2]> = breaks.windows(2).map(|pair| [pair[0], pair[1]]).collect();
        let mut settled = 0.0;
        while !pending.is_empty() {
            if self.panels.len() + pending.len() > MAX_PANELS {
                return false;
            }
            let mut points = Vec::with_capacity(POINTS * pending.len());
            pending.iter().for_each(|&ends| points.extend(RULE.nodes.iter().map(|&t| place(ends, t))));
            let mut values = f(&points);
            crate::math::elementary::exp_shifted(&mut values, self.shift);
            let made: Vec<Panel> = pending
                .drain(..)
                .zip(values.chunks(POINTS))
                .map(|(ends, values)| Panel::new(ends, values))
                .collect();
            let total = settled + made.iter().map(|panel| panel.mass).sum::<f64>();
            if !total.is_finite() {
                return false;
            }
            for panel in made {
                let [low, high] = panel.ends;
                let blur =
                    f64::EPSILON * (20.0 + self.shift.abs() + 4.0 * low.abs().max(high.abs()) / (high - low));
                if panel.error() <= 1e-15 * total + blur * panel.mass.abs() || blur > 0.1 {
                    settled += panel.mass;
                    self.panels.push(panel);
                } else {
                    pending.extend([[low, low.midpoint(high)], [low.midpoint(high), high]]);
                }
            }
        }
        // Sorting keys moves each of these large values only once.
        self.panels.sort_by_cached_key(|panel| rank(panel.ends[0].to_bits() as i64));
        true
    }

    pub fn log_total(&self) -> f64 {
        self.shift + pxfm::f_log(self.total)
    }

    /// Whether `x` lies above all the panels, or else below them all.
    pub fn is_beyond(&self, x: f64, above: bool) -> bool {
        if above {
            self.panels.last().is_some_and(|last| x > last.ends[1])
        } else {
            self.panels.first().is_some_and(|first| x < first.ends[0])
        }
    }

    fn panel_at(&self, x: f64) -> Option<&Panel> {
        self.panels
            .get(self.panels.partition_point(|panel| panel.ends[1] < x))
            .filter(|panel| panel.ends[0] <= x)
    }

    /// The shares of the mass below and above `x`, to 1e-15 of the whole, if the panels cover `x`.
    pub fn shares(&self, x: f64) -> Option<[f64; 2]> {
        let panel = self.panel_at(x)?;
        let inside = chebyshev(
            &panel.integral,
            ((x - panel.ends[0]) - (panel.ends[1] - x)) / (panel.ends[1] - panel.ends[0]),
        );
        Some(
            [panel.outside[0] + inside, panel.outside[1] + (panel.mass - inside)]
                .map(|mass| mass / self.total),
        )
    }

    /// The point with `share` of the mass below it, if the panels cover it.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let mass = share * self.total;
        let panel =
            self.panels.get(self.panels.partition_point(|panel| panel.outside[0] + panel.mass < mass))?;
        let target = Some(mass - panel.outside[0]).filter(|&target| target >= 0.0)?;
        let (mut bracket, mut t) = ([-1.0, 1.0], 2.0 * target / panel.mass - 1.0);
        for _ in 0..60 {
            let excess = chebyshev(&panel.integral, t) - target;
            bracket[usize::from(excess > 0.0)] = t;
            let next = t - excess / chebyshev(&panel.slope, t);
            let has_settled = (next - t).abs() < 1e-8;
            t = if (bracket[0]..=bracket[1]).contains(&next) {
                next
            } else {
                bracket[0].midpoint(bracket[1])
            };
            if has_settled {
                break;
            }
        }
        Some(panel.ends[0] + (panel.ends[1] - panel.ends[0]) * 0.5 * (1.0 + t))
    }

    /// Points and weights whose sum of `weight exp(f - shift)` is the mass between `limits`. A limit
    /// that the panels do not cover stands for that end. No point is an end, where a shape's derivatives
    /// may be infinite though the shape is not.
    pub fn rule(&self, [low, high]: [f64; 2]) -> impl Iterator<Item = [f64; 2]> {
        let stretches = self.panels.iter().filter(|panel| panel.mass > 1e-25 * self.total);
        let stretches = stretches
            .map(move |panel| [panel.ends[0].max(low), panel.ends[1].min(high)])
            .filter(|[a, b]| a < b);
        let inner =
            stretches.flat_map(|[a, b]| RULE.open.map(|[t, w]| [place([a, b], t), w * (b - a) * 0.5]));
        inner.chain(
            self.caps
                .iter()
                .copied()
                .filter(move |[x, weight]| (low..=high).contains(x) && weight.is_finite()),
        )
    }
}
