//! The simplex method of Nelder and Mead (1965), with moves that shorten as the dimension grows
//! (Gao and Han 2012). A simplex can flatten and stop short, so an answer stands only once a parabola
//! has confirmed it, or a fresh simplex around it has found nothing better.

use super::parabola;
use super::search::Unbounded;
use crate::error::Result;

struct Simplex {
    /// Each vertex with its value, best first.
    vertices: Vec<(f64, Vec<f64>)>,
    centroid: Vec<f64>,
    trials: [Vec<f64>; 2],
}

impl Simplex {
    /// A right-angled simplex at `best`, with edges of `size` times each coordinate's scale.
    fn around(f: &mut Unbounded, best: (f64, Vec<f64>), size: f64) -> Result<Self> {
        let n = best.1.len();
        let mut vertices = vec![best];
        for i in 0..n {
            let mut vertex = vertices[0].1.clone();
            vertex[i] += size * f.scales[i].max(0.1 * vertex[i].abs());
            vertices.push((f.value(&vertex)?, vertex));
        }
        vertices.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(Self { vertices, centroid: vec![0.0; n], trials: [vec![0.0; n], vec![0.0; n]] })
    }

    /// Evaluates, as trial `k`, the point `by` times as far beyond the centroid as the worst vertex is behind.
    fn probe(&mut self, f: &mut Unbounded, k: usize, by: f64) -> Result<f64> {
        let worst = &self.vertices[self.centroid.len()].1;
        for ((trial, centre), worst) in self.trials[k].iter_mut().zip(&self.centroid).zip(worst) {
            *trial = centre + by * (centre - worst);
        }
        f.value(&self.trials[k])
    }

    fn replace_worst(&mut self, k: usize, value: f64) {
        let n = self.centroid.len();
        std::mem::swap(&mut self.vertices[n].1, &mut self.trials[k]);
        self.vertices[n].0 = value;
        let rank = self.vertices[..n].partition_point(|vertex| vertex.0 <= value);
        self.vertices[rank..].rotate_right(1);
    }

    fn step(&mut self, f: &mut Unbounded) -> Result<()> {
        let n = self.centroid.len();
        // The classic moves are the quickest up to four dimensions.
        let d = n.saturating_sub(2).max(2) as f64;
        let (expansion, contraction, shrinkage) = (1.0 + 2.0 / d, 0.75 - 0.5 / d, 1.0 - 1.0 / d);
        self.centroid.fill(0.0);
        for (_, vertex) in &self.vertices[..n] {
            self.centroid.iter_mut().zip(vertex).for_each(|(sum, x)| *sum += x);
        }
        self.centroid.iter_mut().for_each(|sum| *sum /= n as f64);
        let (best, next_worst, worst) = (self.vertices[0].0, self.vertices[n - 1].0, self.vertices[n].0);
        let reflected = self.probe(f, 0, 1.0)?;
        if reflected < best {
            let expanded = self.probe(f, 1, expansion)?;
            self.replace_worst(usize::from(expanded < reflected), expanded.min(reflected));
        } else if reflected < next_worst {
            self.replace_worst(0, reflected);
        } else {
            let contracted = self.probe(f, 1, if reflected < worst { contraction } else { -contraction })?;
            if contracted < reflected.min(worst) {
                self.replace_worst(1, contracted);
            } else {
                let ((_, best), others) = self.vertices.split_first_mut().expect("a simplex has vertices");
                for (value, vertex) in others {
                    vertex.iter_mut().zip(&*best).for_each(|(x, best)| *x = best + shrinkage * (*x - best));
                    *value = f.value(vertex)?;
                }
                self.vertices.sort_by(|a, b| a.0.total_cmp(&b.0));
            }
        }
        Ok(())
    }

    /// Whether no vertex is further from the best than `share` of each coordinate, or of `least` scales.
    fn is_within(&self, share: f64, least: f64, scales: &[f64]) -> bool {
        let point = &self.vertices[0].1;
        let is_near = |vertex: &[f64], i: usize| {
            (vertex[i] - point[i]).abs() <= share * point[i].abs().max(least * scales[i])
        };
        self.vertices.iter().rev().all(|(_, vertex)| (0..point.len()).all(|i| is_near(vertex, i)))
    }

    /// Whether it has shrunk to a point. Differences in value below `floor` count as none.
    fn has_converged(&self, scales: &[f64], floor: f64) -> bool {
        let best = self.vertices[0].0;
        let spread = self.vertices[scales.len()].0 - best;
        spread <= 1e-14 * best.abs() + floor
            && (self.is_within(1e-7, 1.0, scales) || spread <= 2e-16 * best.abs())
            || self.is_within(1e-15, 1e-25, scales)
    }
}

/// Gives the reason if it fails.
pub(super) fn minimize(f: &mut Unbounded, start: &mut [f64]) -> Result<Option<&'static str>> {
    let first = (f.value(start)?, start.to_vec());
    let mut simplex = Simplex::around(f, first.clone(), 1.0)?;
    // From a start with no value, look further and further on either side.
    for size in (0..40).map(|k| (-1.5f64).powi(k + 1)) {
        if simplex.vertices[0].0 < f64::INFINITY {
            break;
        }
        let mut corner = first.1.clone();
        corner.iter_mut().zip(&f.scales).for_each(|(x, scale)| *x += size * scale);
        let corner = (f.value(&corner)?, corner);
        simplex = Simplex::around(f, corner, -size)?;
    }
    let floor = 1e-14 * (simplex.vertices[1].0 - simplex.vertices[0].0).min(1.0);
    let (mut claimed, mut size) = (f64::INFINITY, -1e-5);
    // The sizes at which a parabola is tried.
    let mut trials = [3e-3, 1e-5].into_iter().peekable();
    while simplex.vertices[0].0 < f64::INFINITY {
        for count in 0.. {
            if count % 4 == 0
                && let Some(failure) = f.failure()
            {
                return Ok(Some(failure));
            }
            if count % 2 == 1 && count > start.len() {
                let (value, point) = &simplex.vertices[0];
                if trials.next_if(|&size| simplex.is_within(size, 1.0, &f.scales)).is_some()
                    && parabola::finish(f, *value, point, floor)?
                {
                    return Ok(None);
                }
                if simplex.has_converged(&f.scales, floor) {
                    break;
                }
            }
            simplex.step(f)?;
        }
        let best = simplex.vertices.swap_remove(0);
        if claimed - best.0 <= 1e-12 * best.0.abs() + 10.0 * floor {
            break;
        }
        // Each failed check makes the next one wider, and turns it the other way.
        (claimed, simplex, size) =
            (best.0, Simplex::around(f, best, size)?, (-100.0 * size).clamp(-1.0, 1.0));
    }
    Ok(None)
}
