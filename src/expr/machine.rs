//! Runs a tape over cache-sized blocks of rows.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use super::call::{Call, Shared, State, Valid};
use super::graph::Tier;
use super::kernels;
use super::rows::{BLOCK, Rows};
use super::tape::{Code, Instruction, Pass, Phase, Place, Tape};
use crate::error::Result;
use crate::math::simd::*;
use crate::parallel::Control;
use crate::random::{Seed, Stream};
use crate::vectorized;

/// Values whose sums are taken together. Chunks are joined in order, whoever computed them.
const CHUNK: usize = 64 * BLOCK;
/// Vectors from one register to the next. The extra one keeps their addresses from aliasing.
const STRIDE: usize = BLOCK / LANES + 1;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Aligned(Lanes);

/// A tape with the memory to run it. It allocates nothing while it runs on one thread.
pub struct Machine {
    tape: Arc<Tape>,
    memory: Memory,
}

struct Memory {
    /// Uniform values, then room for the padded last block of each column, then registers.
    vectors: Vec<Aligned>,
    /// Where each place is now. Those of columns move with the block.
    addresses: Vec<*mut Lanes>,
    states: Vec<State>,
    shared: Shared,
    /// Costly functions of a small table, as far as they have been computed since the data tier began.
    kept: Vec<Vec<Lanes>>,
    stream: Stream,
    /// The values in the last block.
    filled: usize,
}

// SAFETY: the addresses lead into `vectors`, or into a table that is borrowed while they are in use.
unsafe impl Send for Memory {}

thread_local! {
    /// The room of the last small machine. To allocate and clear it is a tenth of a small fit.
    static SPARE: Cell<Vec<Aligned>> = const { Cell::new(Vec::new()) };
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.vectors.len() <= 64 * STRIDE {
            let _ = SPARE.try_with(|spare| spare.set(std::mem::take(&mut self.vectors)));
        }
    }
}

impl Memory {
    fn new(tape: &Tape, uniforms: &[Aligned], shared: &Shared) -> Self {
        let blocks = tape.columns + tape.registers;
        let (mut vectors, zero) = (SPARE.take(), Aligned([0.0; LANES]));
        vectors.resize(vectors.len().max(tape.uniforms + blocks * STRIDE), zero);
        vectors[..uniforms.len()].copy_from_slice(uniforms);
        vectors[uniforms.len()..tape.uniforms].fill(zero);
        let states = tape.calls.iter().map(|_| None).collect();
        let mut memory = Self {
            vectors,
            addresses: Vec::new(),
            states,
            shared: shared.clone(),
            kept: vec![Vec::new(); tape.recurs.len()],
            stream: Seed(0).stream(0),
            filled: 0,
        };
        memory.addresses =
            (0..tape.uniforms + blocks).map(|place| memory.home(tape, place as Place)).collect();
        memory
    }

    /// A place's own room in `vectors`.
    #[inline(always)]
    fn home(&mut self, tape: &Tape, place: Place) -> *mut Lanes {
        let beyond = (place as usize).saturating_sub(tape.uniforms);
        self.vectors.as_mut_ptr().wrapping_add(place as usize + beyond * (STRIDE - 1)).cast()
    }

    /// The first vector at a place that is not a column's.
    #[inline(always)]
    fn at(&mut self, place: Place) -> &mut Lanes {
        // SAFETY: such an address leads into `vectors`, which `&mut self` holds.
        unsafe { &mut *self.addresses[place as usize] }
    }

    #[inline(always)]
    fn execute<S: Simd, const SINGLE: bool>(
        &mut self,
        tape: &Tape,
        code: &[Instruction],
        len: usize,
        valid: Valid<S>,
        keep_from: Option<usize>,
    ) {
        for instruction in code {
            // SAFETY: the addresses were laid out for this tape, and `sweep` has pointed those of the
            // columns at `len` vectors. Only registers and uniform values are results.
            let mut call = unsafe {
                Call::new(instruction, (&tape.places, tape.uniforms as Place), &self.addresses, len)
            };
            match instruction.code {
                Code::Call => {
                    let index = instruction.call as usize;
                    let mut call =
                        call.with(&mut self.stream, &mut self.states[index], (&mut self.shared, index));
                    match keep_from.zip(instruction.kept) {
                        Some((first, column)) if tape.recurs[column as usize] => {
                            let kept = &mut self.kept[column as usize];
                            if let Some(known) = kept.get(first..first + len) {
                                call.result(0).copy_from_slice(known);
                            } else {
                                tape.calls[index].run(&mut call);
                                kept.extend_from_slice(call.result(0));
                            }
                        }
                        _ => tape.calls[index].run(&mut call),
                    }
                }
                Code::Reduce(kind) if !SINGLE => kernels::reduce(kind, &mut call, valid),
                Code::Triple if !SINGLE => kernels::triple(&mut call, valid),
                Code::Dots if !SINGLE => kernels::dots(&mut call, valid),
                Code::Residuals if !SINGLE => kernels::residuals(&mut call, valid),
                Code::ReduceSquares(kind) if !SINGLE => kernels::reduce_squares(kind, &mut call, valid),
                code => kernels::arithmetic::<S, SINGLE>(valid.depths.simd, code, &mut call),
            }
        }
    }

    fn uniform(&mut self, tape: &Tape, code: &[Instruction]) {
        vectorized!(simd => self.execute::<_, true>(tape, code, 1, Valid { whole: 1, depths: splat(simd, 1.0) }, None));
    }

    /// Runs a pass over a range of a table's values, leaving each lane's share of the sums.
    fn sweep(&mut self, tape: &Tape, pass: &Pass, rows: &Rows, range: Range<usize>) {
        vectorized!(simd => {
            for &(kind, place) in &pass.sums {
                splat(simd, kind.identity()).store_array(self.at(place));
            }
            let depths = load(simd, &rows.depths());
            let shallowest = if rows.lanes.is_some() { depths.reduce_min() as usize } else { rows.len / LANES };
            let is_whole = range.len() == rows.len;
            let (mut start, block) = (range.start, pass.block());
            while start < range.end {
                // Only a single block has room to be padded.
                let left = range.end - start;
                self.filled = if left > BLOCK { block.min(left - left % LANES) } else { left };
                let len = self.filled.div_ceil(LANES);
                for &(index, place) in &pass.columns {
                    let values = &rows.columns[index][start..start + self.filled];
                    self.addresses[place as usize] = if values.len().is_multiple_of(LANES) {
                        values.as_ptr().cast_mut().cast()
                    } else {
                        let home = self.home(tape, place);
                        // SAFETY: a column's own room holds a block, and nothing else refers to it.
                        let room = unsafe { std::slice::from_raw_parts_mut(home, len) };
                        room[len - 1] = [values[values.len() - 1]; LANES];
                        room.as_flattened_mut()[..values.len()].copy_from_slice(values);
                        home
                    };
                }
                let before = start / LANES;
                let valid = Valid { whole: shallowest.saturating_sub(before).min(len), depths: depths - before as f64 };
                self.execute::<_, false>(tape, &pass.code, len, valid, is_whole.then_some(before));
                start += self.filled;
            }
        });
    }

    fn reduce(&mut self, tape: &Tape, passes: &[Pass], rows: &Rows, control: &Control) -> Result<()> {
        let row_nanos: f64 = passes.iter().map(|pass| pass.nanos).sum();
        let sums = || passes.iter().flat_map(|pass| &pass.sums);
        let chunk = match rows.len {
            // Slow rows make short chunks, so that threads still share them and Ctrl-C is still heard.
            _ if row_nanos > 20.0 => 4 * BLOCK,
            len if len > 64 * CHUNK => 4 * CHUNK,
            _ => CHUNK,
        };
        let mut chunks = Vec::new();
        if rows.len <= chunk {
            passes.iter().for_each(|pass| self.sweep(tape, pass, rows, 0..rows.len));
        } else {
            let (uniforms, shared) = (&self.vectors[..tape.uniforms], &self.shared);
            chunks = control.map(
                rows.len.div_ceil(chunk),
                row_nanos * rows.len as f64,
                || Self::new(tape, uniforms, shared),
                |memory, i, _| {
                    for pass in passes {
                        memory.sweep(tape, pass, rows, i * chunk..rows.len.min((i + 1) * chunk));
                    }
                    Ok(sums()
                        .map(|&(_, place)| *memory.at(place))
                        .collect::<smallvec::SmallVec<[Lanes; 2]>>())
                },
            )?;
        }
        vectorized!(simd => {
            for (k, &(kind, place)) in sums().enumerate() {
                let mut total = load(simd, chunks.first().map_or(self.at(place), |first| &first[k]));
                for chunk in chunks.iter().skip(1) {
                    total = kind.join(total, load(simd, &chunk[k]));
                }
                if rows.lanes.is_none() {
                    total = splat(simd, kind.across(total));
                }
                total.store_array(self.at(place));
            }
        });
        Ok(())
    }
}

impl Machine {
    /// A machine with its constant tier computed from `constants`, that tier's inputs.
    pub fn new(tape: &Arc<Tape>, constants: &[f64]) -> Self {
        let mut machine = Self { tape: tape.clone(), memory: Memory::new(tape, &[], &Shared::new()) };
        for &(place, number) in &tape.numbers {
            *machine.memory.at(place) = [number; LANES];
        }
        machine.bind(constants);
        machine
    }

    /// Computes the constant tier afresh.
    pub fn bind(&mut self, constants: &[f64]) {
        self.set(Tier::Constant, 0, constants);
        for phase in &self.tape.tiers[Tier::Constant as usize] {
            if let Phase::Uniform(code) = phase {
                self.memory.uniform(&self.tape, code);
            }
        }
    }

    /// Lets several threads each make a copy of the machine, as it is now.
    pub fn copier(&self) -> impl Fn() -> Self + Sync + use<'_> {
        let (tape, uniforms) = (&self.tape, &self.memory.vectors[..self.tape.uniforms]);
        let shared = &self.memory.shared;
        move || Self { tape: tape.clone(), memory: Memory::new(tape, uniforms, shared) }
    }

    pub fn tape(&self) -> &Tape {
        &self.tape
    }

    /// Sets a tier's inputs from `first` on, in every lane.
    pub fn set(&mut self, tier: Tier, first: usize, values: &[f64]) {
        for (k, &value) in values.iter().enumerate() {
            *self.input(tier, first + k) = [value; LANES];
        }
    }

    #[inline]
    pub fn input(&mut self, tier: Tier, index: usize) -> &mut Lanes {
        let place = self.tape.inputs[tier as usize] + index as Place;
        assert!(place < self.tape.inputs[tier as usize + 1]);
        self.memory.at(place)
    }

    /// Computes the data tier or the step tier. The tiers before it must be up to date.
    pub fn run(&mut self, tier: Tier, tables: &[Rows], control: &Control) -> Result<()> {
        if tier == Tier::Data {
            self.memory.kept.iter_mut().for_each(Vec::clear);
            for &(place, table) in &self.tape.counts {
                *self.memory.at(place) = tables[table].lanes.unwrap_or([tables[table].len as f64; LANES]);
            }
        }
        for phase in &self.tape.tiers[tier as usize] {
            match phase {
                Phase::Uniform(code) => self.memory.uniform(&self.tape, code),
                Phase::Rows(passes) => {
                    self.memory.reduce(&self.tape, passes, &tables[passes[0].table], control)?
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub fn output(&self, index: usize) -> &Lanes {
        &self.memory.vectors[self.tape.outputs[index] as usize].0
    }

    /// The first lane of each output.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = f64> {
        (0..self.tape.outputs.len()).map(|index| self.output(index)[0])
    }

    pub fn seed(&mut self, stream: Stream) {
        self.memory.stream = stream;
    }

    /// Sets a supplied column's values for the next block.
    pub fn supply(&mut self, index: usize, values: &[f64]) {
        let Some(&(_, place)) = self.tape.supplied.iter().find(|(own, _)| *own == index) else { return };
        assert!((1..=BLOCK).contains(&values.len()));
        let len = values.len().div_ceil(LANES);
        // SAFETY: a column's own room holds a block, and `&mut self` holds that.
        let room = unsafe { std::slice::from_raw_parts_mut(self.memory.home(&self.tape, place), len) };
        room[len - 1] = [values[values.len() - 1]; LANES];
        room.as_flattened_mut()[..values.len()].copy_from_slice(values);
    }

    /// Computes the row outputs for the block that begins at value `start`.
    pub fn block<'a>(&'a mut self, rows: &'a Rows, start: usize) -> Block<'a> {
        assert!(start < rows.len);
        self.memory.sweep(&self.tape, &self.tape.emit, rows, start..rows.len.min(start + BLOCK));
        Block(self)
    }

    /// The first row output at each of `points`, which stand in column 0.
    pub fn apply(&mut self, points: &[f64]) -> Vec<f64> {
        let mut out = vec![0.0; points.len()];
        let filled =
            self.fill(&Rows::new([points], points.len()), Seed(0), &mut [&mut out], &Control::serial());
        filled.expect("nobody can stop a serial control");
        out
    }

    /// Writes the row outputs for all of `rows` to `outputs`, and tells whether any is NaN. Chunk `i`
    /// draws from stream `i` of `seed`.
    pub fn fill(
        &mut self,
        rows: &Rows,
        seed: Seed,
        outputs: &mut [&mut [f64]],
        control: &Control,
    ) -> Result<bool> {
        let size = if self.tape.emit.nanos > 20.0 { 4 * BLOCK } else { CHUNK / 2 };
        let chunk = |machine: &mut Self, i: usize, outputs: &mut [&mut [f64]]| {
            machine.seed(seed.stream(i as u64));
            let mut has_nan = false;
            for at in (0..outputs[0].len()).step_by(BLOCK) {
                let block = machine.block(rows, i * size + at);
                for (k, output) in outputs.iter_mut().enumerate() {
                    has_nan |= copy_finding_nan(block.values(k), &mut output[at..]);
                }
            }
            has_nan
        };
        if rows.len <= size {
            return Ok(chunk(self, 0, outputs));
        }
        let nanos = (self.tape.emit.nanos + 0.3) * rows.len as f64;
        let is_shared = control.threads_for(rows.len.div_ceil(size), nanos) > 1;
        let mut cutters: Vec<_> = outputs.iter_mut().map(|output| output.chunks_mut(size)).collect();
        let parts = std::iter::from_fn(|| cutters.iter_mut().map(Iterator::next).collect::<Option<Vec<_>>>());
        if !is_shared {
            let mut each =
                parts.enumerate().map(|(i, mut part)| control.check().map(|()| chunk(self, i, &mut part)));
            return each.try_fold(false, |found, has_nan| Ok(found | has_nan?));
        }
        let found = control.map_parts(parts, nanos, self.copier(), |machine, i, mut part, _| {
            Ok(chunk(machine, i, &mut part))
        })?;
        Ok(found.contains(&true))
    }
}

fn copy_finding_nan(from: &[f64], to: &mut [f64]) -> bool {
    vectorized!(simd => {
        let ((whole, rest), mut found) = (from.as_chunks(), Mask::splat(simd, false));
        for (from, to) in whole.iter().zip(to.as_chunks_mut().0) {
            found |= load(simd, from).is_nan();
            load(simd, from).store_array(to);
        }
        to[from.len() - rest.len()..from.len()].copy_from_slice(rest);
        found.any_true() || rest.iter().any(|x| x.is_nan())
    })
}

/// The row outputs of one block. It borrows the table too, since an output may be a column of it.
pub struct Block<'a>(&'a Machine);

impl<'a> Block<'a> {
    /// Row output `index`, padded to whole vectors.
    #[inline]
    pub fn vectors(&self, index: usize) -> &'a [Lanes] {
        let Machine { tape, memory } = self.0;
        let address = memory.addresses[tape.row_outputs[index] as usize];
        // SAFETY: the sweep that made this block left so many vectors there, and nothing can write
        // while the machine is borrowed.
        unsafe { std::slice::from_raw_parts(address, memory.filled.div_ceil(LANES)) }
    }

    #[inline]
    pub fn values(&self, index: usize) -> &'a [f64] {
        &self.vectors(index).as_flattened()[..self.0.memory.filled]
    }
}
