//! Ways to share the rows among a mixture's components, each of which gives a start.

use super::lack_of_fit::Cut;
use crate::data::Table;
use crate::fit::start::Shares;
use crate::model::{Mixture, Model};
use crate::random::Stream;

/// One mixture's rows, in the order of its first column.
pub struct Partitioner<'a> {
    pub components: usize,
    columns: Vec<(&'a [f64], f64)>,
    weights: Option<&'a [f64]>,
    total: f64,
    order: Vec<usize>,
    /// The share of the weight up to the middle of each row, in that order.
    ranks: Vec<f64>,
    /// Stretches of rank that are denser than their surroundings, the most striking first.
    bumps: Vec<[f64; 2]>,
}

impl<'a> Partitioner<'a> {
    pub fn new(model: &Model, mixture: &Mixture, table: &'a Table, is_weighted: bool) -> Self {
        let columns = mixture.parts[0].columns();
        let (x, weights) = (
            &table.columns[columns[0]],
            is_weighted.then(|| &*table.columns[model.columns.len() + columns[0]]),
        );
        let mut sorted: Vec<(f64, usize)> = x.iter().copied().zip(0..).collect();
        sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let order: Vec<usize> = sorted.into_iter().map(|(_, row)| row).collect();
        let mut total = 0.0;
        let mut ranks: Vec<f64> = order
            .iter()
            .map(|&row| weights.map_or(1.0, |w| w[row]))
            .map(|w| {
                total += w;
                total - w / 2.0
            })
            .collect();
        ranks.iter_mut().for_each(|rank| *rank /= total);
        let range = |values: &[f64]| {
            crate::math::moments::extremes(values).into_iter().reduce(|a, b| b - a).unwrap_or(1.0).max(1e-300)
        };
        let columns = columns.iter().map(|&c| (&*table.columns[c], range(&table.columns[c]))).collect();
        let mut this = Self {
            components: mixture.parts.len(),
            columns,
            weights,
            total,
            order,
            ranks,
            bumps: Vec::new(),
        };
        this.find_bumps();
        this
    }

    /// The value at a rank, between the rows on either side.
    fn at(&self, rank: f64) -> f64 {
        let above = self.ranks.partition_point(|&r| r < rank).min(self.ranks.len() - 1);
        let (below, x) = (above.saturating_sub(1), |k: usize| self.columns[0].0[self.order[k]]);
        x(below)
            + (x(above) - x(below))
                * ((rank - self.ranks[below]) / (self.ranks[above] - self.ranks[below]).max(1e-300))
                    .clamp(0.0, 1.0)
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// Each row and its rank, in order.
    pub fn ranked(&self) -> impl Iterator<Item = (usize, f64)> {
        self.order.iter().copied().zip(self.ranks.iter().copied())
    }

    /// The places between neighbouring values.
    pub fn cuts(&self) -> Vec<Cut> {
        let (mut cuts, mut below, mut last) = (Vec::with_capacity(self.order.len()), 0.0, f64::NAN);
        for (row, rank) in self.ranked() {
            let (x, own) = (self.columns[0].0[row], self.weight(row));
            if own > 0.0 {
                cuts.extend((x > last).then_some((last.midpoint(x), below)));
                (below, last) = (rank + 0.5 * own / self.total, x);
            }
        }
        cuts
    }

    fn find_bumps(&mut self) {
        let (mut scored, total) = (Vec::new(), self.total);
        for size in std::iter::successors(Some(0.25), |size| Some(size / 2.0))
            .take_while(|size| size * total >= 6.0)
            .take(9)
        {
            let marks: Vec<f64> =
                (0..=(2.0 / size) as usize).map(|k| self.at(k as f64 * size / 2.0)).collect();
            for (k, window) in marks.windows(7).enumerate() {
                // The width that the mean density on either side would give.
                let usual = 2.0 / ((window[2] - window[0]).recip() + (window[6] - window[4]).recip());
                let score = (size * total).sqrt() * pxfm::f_log(usual / (window[4] - window[2]));
                scored.extend(
                    (score > 0.0 && score.is_finite())
                        .then_some((score, [(k + 2) as f64 * size / 2.0, (k + 4) as f64 * size / 2.0])),
                );
            }
        }
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, bump) in scored {
            if self.bumps.len() < self.components + 6
                && self.bumps.iter().all(|known| known[1] <= bump[0] || bump[1] <= known[0])
            {
                self.bumps.push(bump);
            }
        }
    }

    /// Gives each row to the component that `owner` names from its place in the order.
    fn assign(&self, owner: impl Fn(usize) -> usize) -> Shares {
        let mut shares = vec![vec![0.0; self.order.len()]; self.components];
        self.order.iter().enumerate().for_each(|(at, &row)| shares[owner(at)][row] = 1.0);
        shares
    }

    fn cut(&self, cuts: &[f64]) -> Shares {
        self.assign(|at| cuts.iter().filter(|&&cut| self.ranks[at] > cut).count())
    }

    /// All components but the last get half of a stretch each, and the last gets the rest.
    fn on_stretches(&self, stretches: &[[f64; 2]]) -> Shares {
        let last = self.components - 1;
        let mut shares = self.assign(|at| {
            stretches.iter().position(|w| (w[0]..=w[1]).contains(&self.ranks[at])).unwrap_or(last)
        });
        shares[..last].iter_mut().flatten().for_each(|share| *share *= 0.5);
        shares[last].iter_mut().for_each(|share| *share = 0.5 + 0.5 * *share);
        shares
    }

    /// The nearest of centres that are drawn far apart, as in k-means++.
    fn nearest(&self, random: &[f64]) -> Shares {
        let distance = |a: usize, b: usize| {
            self.columns.iter().map(|(x, range)| ((x[a] - x[b]) / range).powi(2)).sum::<f64>()
        };
        let mut nearest = vec![(f64::INFINITY, 0); self.order.len()];
        let mut centre = self.ranks.partition_point(|&rank| rank < random[0]).min(self.order.len() - 1);
        for k in 0..self.components {
            for (at, &row) in self.order.iter().enumerate() {
                let found = distance(row, self.order[centre]);
                nearest[at] = if found < nearest[at].0 { (found, k) } else { nearest[at] };
            }
            let mut left = random[k + 1] * nearest.iter().map(|near| near.0).sum::<f64>();
            centre = nearest
                .iter()
                .position(|near| {
                    left -= near.0;
                    left < 0.0
                })
                .unwrap_or(0);
        }
        self.assign(|at| nearest[at].1)
    }

    /// Whether the `index`th way is the one before it, with the roles changed.
    pub fn is_mirror(&self, index: usize) -> bool {
        let is_bumps = index == 5 || index >= 8 && (index / 2).is_multiple_of(4);
        index % 2 == 1
            && if is_bumps { self.bumps.len() + 1 >= self.components + index / 8 } else { index < 8 }
    }

    /// The `index`th way. The first few are the likeliest, and the rest are random.
    pub fn shares(&self, index: usize, stream: &mut Stream) -> Shares {
        let k = self.components;
        let mut random = vec![0.0; 3 * k + 1];
        stream.uniforms(&mut random);
        let even: Vec<f64> = (1..k).map(|j| j as f64 / k as f64).collect();
        let drawn = |j: usize| {
            [
                random[2 * j] - 0.3 * random[2 * j + 1].powi(2) - 0.02,
                random[2 * j] + 0.3 * random[2 * j + 1].powi(2) + 0.02,
            ]
        };
        let bumps = |skip: usize| {
            (0..k - 1)
                .map(|j| self.bumps.get(j + if j == k - 2 { skip } else { 0 }).copied().unwrap_or(drawn(j)))
                .collect::<Vec<_>>()
        };
        let mut shares = match index {
            _ if k == 1 => return self.cut(&[]),
            0 | 1 => self.cut(&even),
            2 | 3 => {
                let mut gaps: Vec<usize> = (2..self.order.len().saturating_sub(1)).collect();
                let width =
                    |at: usize| self.columns[0].0[self.order[at]] - self.columns[0].0[self.order[at - 1]];
                if gaps.len() >= k {
                    gaps.select_nth_unstable_by(k - 1, |&a, &b| {
                        width(b).total_cmp(&width(a)).then(a.cmp(&b))
                    });
                }
                self.cut(&gaps.iter().take(k - 1).map(|&at| self.ranks[at - 1]).collect::<Vec<_>>())
            }
            4 | 5 => self.on_stretches(&bumps(0)),
            6 | 7 => self.on_stretches(
                &(1..k)
                    .map(|j| [0.5 - 0.4 * j as f64 / k as f64, 0.5 + 0.4 * j as f64 / k as f64])
                    .collect::<Vec<_>>(),
            ),
            _ => match index / 2 % 4 {
                0 => self.on_stretches(&bumps(index / 8)),
                1 => self.nearest(&random),
                2 if self.columns.len() > 1 => self.nearest(&random),
                2 => self.cut(&random[..k - 1]),
                _ => self.on_stretches(&(0..k - 1).map(drawn).collect::<Vec<_>>()),
            },
        };
        // Components may be of different families, so each way is also tried with the roles changed.
        if index % 2 == 1 {
            shares.reverse();
        }
        if index >= 8 && k > 2 {
            (1..k).for_each(|j| shares.swap(j, (random[2 * k + j] * (j + 1) as f64) as usize));
        }
        // A component with no rows, or with tied ones, still needs a width.
        let trace = 1e-3 / (self.order.len() as f64).max(1e3);
        shares.iter_mut().flatten().for_each(|share| *share = (*share + trace) / (1.0 + k as f64 * trace));
        shares
    }
}
