//! Gathers the rows of a table into groups, without sorting them.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Numbers the distinct items as they first appear. Gives each item's number, and each number's first row.
pub fn number<T: Hash + Eq + Copy>(items: impl ExactSizeIterator<Item = T>) -> (Vec<u32>, Vec<usize>) {
    let (mut numbers, mut firsts, mut last) = (FxHashMap::default(), Vec::new(), None);
    let codes = items.enumerate().map(|(row, item)| match last {
        Some((before, code)) if before == item => code,
        _ => {
            let code = *numbers.entry(item).or_insert_with(|| {
                firsts.push(row);
                firsts.len() as u32 - 1
            });
            last.insert((item, code)).1
        }
    });
    (codes.collect(), firsts)
}

/// Where each group begins, and the last ends, if row `r` is in group `places[codes[r]]`.
pub fn offsets(codes: &[u32], places: &[usize]) -> Vec<usize> {
    let (mut sizes, groups) = (vec![0; places.len()], places.iter().max().map_or(0, |last| last + 1));
    codes.iter().for_each(|&code| sizes[code as usize] += 1);
    let mut offsets = vec![0; groups + 1];
    places.iter().zip(sizes).for_each(|(&place, size)| offsets[place + 1] += size);
    (0..groups).for_each(|group| offsets[group + 1] += offsets[group]);
    offsets
}

/// Writes `values` to `out` one group after another, each in its own order.
pub fn gather(codes: &[u32], places: &[usize], offsets: &[usize], values: &[f64], out: &mut [f64]) {
    let mut next = offsets.to_vec();
    for (&code, &value) in codes.iter().zip(values) {
        let at = &mut next[places[code as usize]];
        out[*at] = value;
        *at += 1;
    }
}
