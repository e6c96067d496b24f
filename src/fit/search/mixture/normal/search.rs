//! The search for the best of the many maxima. All starts get a short run of EM, and the promising ones a long
//! one (Biernacki, Celeux and Govaert 2003).

use super::Normals;
use super::em::{Cloud, Clusters, End, Run};
use super::starts::Memberships;
use crate::error::Result;
use crate::fit::search::mixture::{Move, Partitioner, splits};
use crate::fit::tolerances::{DECISIVE, DISTINCT};
use crate::fit::{Moments, Problem, representative};
use crate::model::pairs;
use crate::parallel::Control;
use crate::random::Seed;

const SHORT: Run = Run { steps: 21, tolerance: 0.03 };
const LONG: Run = Run { steps: 200, tolerance: 1e-5 };
/// A batch has so many starts by k-means, and so many from other partitions of the rows.
const BY_MEANS: usize = 4;
const BY_PARTITION: usize = 8;
const MOST_SPLITS: usize = 24;
/// How often the best maximum must be reached; and if it leaves nothing unexplained.
const REPEATS: usize = 3;
const FEWER_REPEATS: usize = 2;
/// With fewer rows, a component that had merged two clusters might still pass for a normal.
const TELLING_ROWS: f64 = 400.0;
/// A rough time on one thread, after which no further batch is begun.
const PATIENCE_NANOS: f64 = 1e10;

pub(super) struct Rated {
    pub end: End,
    /// Its log-likelihood, less what that may owe to chance. NaN if it has collapsed.
    pub penalised_loglik: f64,
    /// Whether it has had its long run.
    pub is_settled: bool,
    /// The partitions that led to it. Only they are fair votes on whether the mixture collapses, and on having
    /// seen enough.
    pub votes: usize,
}

struct Search<'a> {
    normals: &'a Normals<'a>,
    cloud: &'a Cloud<'a>,
    /// The columns' sigmas.
    units: Vec<f64>,
    /// Those that have converged come first, and those that have collapsed last.
    found: Vec<Rated>,
}

impl Rated {
    pub fn is_regular(&self) -> bool {
        !self.penalised_loglik.is_nan()
    }
}

/// The runs share the threads, and a single run has them all for its rows.
fn each_run<T: Send>(
    count: usize,
    nanos: f64,
    control: &Control,
    run: impl Fn(usize, &Control) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    if count == 1 {
        Ok(vec![run(0, control)?])
    } else {
        control.map(count, nanos, || (), |(), k, control| run(k, control))
    }
}

impl Search<'_> {
    fn best(&self) -> Option<&Rated> {
        self.found.first().filter(|best| best.is_regular())
    }

    fn repeats(&self) -> usize {
        let is_best = |own: &&Rated| {
            self.best().is_some_and(|best| (best.penalised_loglik - own.penalised_loglik).abs() < DISTINCT)
        };
        self.found.iter().filter(is_best).map(|own| own.votes).sum()
    }

    /// `start` gives each run's clusters and its votes.
    fn run_from(
        &mut self,
        count: usize,
        start: impl Fn(usize, &Control) -> Result<(Clusters, usize)> + Sync,
    ) -> Result<()> {
        let (cloud, control) = (self.cloud, self.normals.problem.control);
        let nanos = |runs: usize| 10.0 * cloud.step_nanos() * runs as f64;
        self.found.extend(each_run(count, nanos(count), control, |k, control| {
            let (clusters, votes) = start(k, control)?;
            let end = cloud.run(clusters, SHORT, control)?;
            Ok(Rated { penalised_loglik: end.loglik, end, is_settled: false, votes })
        })?);
        loop {
            let class = |own: &Rated| (!own.is_regular(), !own.is_settled);
            self.found.sort_by(|a, b| {
                class(a).cmp(&class(b)).then(b.penalised_loglik.total_cmp(&a.penalised_loglik))
            });
            let bar = self.best().map_or(f64::INFINITY, |best| best.penalised_loglik - DECISIVE);
            let mut open: Vec<&mut Rated> =
                self.found.iter_mut().filter(|own| !own.is_settled && own.penalised_loglik > bar).collect();
            if open.is_empty() {
                return Ok(());
            }
            let ends = each_run(open.len(), nanos(open.len()), control, |k, control| {
                cloud.run(open[k].end.clusters.clone(), LONG, control)
            })?;
            for (own, end) in open.iter_mut().zip(ends) {
                (own.penalised_loglik, own.is_settled) = (self.normals.penalised(cloud, &end)?, true);
                own.end = end;
            }
        }
    }

    /// Every other start measures the columns in their sigmas. The rest take them as they are, which serves better
    /// where they share a unit and few of them set the clusters apart.
    fn run_k_means(&mut self, batch: usize) -> Result<()> {
        let (units, control) =
            ([self.units.clone(), vec![self.units[0]; self.units.len()]], self.normals.problem.control);
        let mut ends = self.cloud.thinned(|few| {
            control.map(
                BY_MEANS,
                10.0 * few.step_nanos() * BY_MEANS as f64,
                || (),
                |(), k, control| {
                    let (units, seed) = (&units[k % 2], Seed(0).nth((batch * BY_MEANS + k) as u64));
                    let centres = few.k_means(units, seed);
                    let end =
                        few.run(few.clusters(&few.nearest(&centres, units), control)?, SHORT, control)?;
                    Ok((end, centres, units))
                },
            )
        })?;
        // Those that agree on a few rows go on as one, which keeps their votes.
        ends.sort_by(|a, b| b.0.loglik.total_cmp(&a.0.loglik));
        let alike: Vec<_> = ends.chunk_by(|a, b| (a.0.loglik - b.0.loglik).abs() < SHORT.tolerance).collect();
        let (cloud, total) = (self.cloud, self.cloud.total());
        self.run_from(alike.len(), |k, control| {
            let (End { clusters, loglik }, centres, units) = &alike[k][0];
            // A small cluster may have too few of those rows.
            if loglik.is_nan() {
                return Ok((cloud.clusters(&cloud.nearest(centres, units), control)?, 1));
            }
            let scale = total / clusters.iter().map(|own| own.rows).sum::<f64>();
            Ok((
                clusters.iter().map(|own| Moments { rows: scale * own.rows, ..own.clone() }).collect(),
                alike[k].len(),
            ))
        })
    }

    fn run_partitions(&mut self, batch: usize, partitioner: &Partitioner) -> Result<()> {
        let indices: Vec<usize> = (batch * BY_PARTITION..(batch + 1) * BY_PARTITION)
            .filter(|&i| !partitioner.is_mirror(i))
            .collect();
        let cloud = self.cloud;
        self.run_from(indices.len(), |k, control| {
            let mut shares = partitioner.shares(indices[k], &mut Seed(0).stream(indices[k] as u64));
            for own in &mut shares {
                own.iter_mut().enumerate().for_each(|(row, share)| *share *= cloud.weight(row));
            }
            Ok((cloud.clusters(&shares, control)?, 1))
        })
    }

    fn best_memberships(&self) -> Result<Option<Memberships>> {
        let Some(best) = self.best() else { return Ok(None) };
        Ok(self.cloud.memberships(&best.end.clusters, self.normals.problem.control)?.map(|(_, found)| found))
    }

    /// Lets one of the best maximum's components split another (Ueda et al. 2000), as long as that gains.
    fn run_splits(&mut self, tried: &mut f64) -> Result<()> {
        while self.best().is_some_and(|best| best.penalised_loglik > *tried + DISTINCT)
            && let Some(memberships) = self.best_memberships()?
        {
            let (clusters, cloud, units) =
                (self.found[0].end.clusters.clone(), self.cloud, self.units.clone());
            *tried = self.found[0].penalised_loglik;
            let smallest = (0..clusters.len()).min_by(|&a, &b| clusters[a].rows.total_cmp(&clusters[b].rows));
            let likely = splits(&memberships, smallest)
                .filter_map(|own| if let Move::Split(k, other) = own { Some([k, other]) } else { None });
            let mut moves: Vec<[usize; 2]> = likely.collect();
            for pair in pairs(clusters.len()).flat_map(|(a, b)| [[a, b], [b, a]]) {
                moves.extend((!moves.contains(&pair)).then_some(pair));
            }
            moves.truncate(MOST_SPLITS);
            self.run_from(moves.len(), |k, control| {
                Ok((cloud.clusters(&cloud.split(&clusters, &memberships, moves[k], &units), control)?, 0))
            })?;
        }
        Ok(())
    }

    fn is_beyond_doubt(&self) -> Result<bool> {
        let memberships = if self.repeats() >= FEWER_REPEATS { self.best_memberships()? } else { None };
        Ok(memberships
            .is_some_and(|own| self.cloud.is_explained(&self.found[0].end.clusters, &own, &self.units)))
    }
}

/// The ends of all the runs on the rows of `problem`, which `cloud` holds, from the best down.
pub(super) fn search(
    normals: &Normals,
    problem: &Problem,
    cloud: &Cloud,
    means: Option<&[Vec<f64>]>,
) -> Result<Vec<Rated>> {
    let sigma =
        |column: &&[f64]| Ok(Moments::of(&[column], cloud.weights, None, problem.control)?.sigmas()[0]);
    let units: Vec<f64> = cloud.columns.iter().map(sigma).collect::<Result<_>>()?;
    let mut search = Search { normals, cloud, units: units.clone(), found: Vec::new() };
    if let Some(means) = means {
        search.run_from(1, |_, control| Ok((cloud.clusters(&cloud.nearest(means, &units), control)?, 1)))?;
    }
    search.run_k_means(0)?;
    let is_telling = |best: &Rated| best.end.clusters.iter().all(|own| own.rows > TELLING_ROWS);
    if search.best().is_some_and(is_telling) && search.is_beyond_doubt()? {
        return Ok(search.found);
    }
    let is_weighted = cloud.weights.is_some();
    let table = representative(problem.model, problem.data, is_weighted);
    let partitioner = Partitioner::new(problem.model, normals.mixture, &table, is_weighted);
    let (spare, mut tried) = (partitioner.components - 1, f64::NEG_INFINITY);
    for batch in 0..2 + 3 * spare {
        if batch > 0 {
            search.run_k_means(batch)?;
        }
        search.run_partitions(batch, &partitioner)?;
        search.run_splits(&mut tried)?;
        let votes: usize = search.found.iter().filter(|own| own.is_regular()).map(|own| own.votes).sum();
        let is_alone = 4 * search.repeats() >= 3 * votes;
        let has_enough =
            batch + 1 >= (spare + 2 * usize::from(!is_alone)).min(8) && search.repeats() >= REPEATS;
        let spent = (search.found.len() * SHORT.steps) as f64 * cloud.step_nanos();
        if has_enough || spent > PATIENCE_NANOS || search.is_beyond_doubt()? {
            break;
        }
    }
    Ok(search.found)
}
