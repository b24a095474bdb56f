//! Weights in which the columns of a group do not lie together.
//!
//! The engine gives each group of a row its product for every code, and the values are picked from those.
//! Where they would be too many, or one is not finite, each value gets a scale of its own instead.

use anyhow::Result;
use bytemuck::{cast_slice, cast_slice_mut};
#[cfg(x86_simd)]
use multiversion::multiversion;

use super::arithmetic::{Calculator, PieceBytes};
use crate::checkpoint::layouts::Weight;
use crate::checkpoint::memory::resize;
use crate::checkpoint::tensor::SINGLES;
use crate::{BlockEncoding, Code, Piece, ScaleType};

/// Short rows are taken together until they have so many values.
const RUN: usize = 2048;
/// With room for so many, no index of 16 bits needs a check.
const PRODUCTS: usize = 1 << 16;

pub(super) struct Shuffle {
    code: Code,
    scale_type: ScaleType,
    /// The values and the groups in a row.
    columns: usize,
    groups: usize,
    /// For each value of a run of rows, its scale among those of the run.
    blocks: Vec<u32>,
    /// Every code in order, once for each of those scales. It is empty if that is too many.
    all_codes: Vec<u8>,
    /// The bits of f32s.
    products: Vec<u32>,
    picked: Vec<u32>,
}

const fn count_of(code: Code) -> usize {
    1 << (8 / code.values_in_a_byte())
}

impl Shuffle {
    /// `group_of` has the group of each column.
    pub(super) fn new(weight: &Weight, group_of: &[u32]) -> Self {
        let (code, columns) = (weight.code, group_of.len());
        let (rows, groups) =
            (RUN.div_ceil(columns), (columns as u64).div_ceil(weight.fit.block[1]) as usize);
        let blocks = (0..rows)
            .flat_map(|row| group_of.iter().map(move |group| (row * groups) as u32 + group));
        let in_order = match code {
            Code::U4x2 => Vec::from_iter((0..8).map(|pair| 0x10 + 0x22 * pair)),
            _ => Vec::from_iter(0..=u8::MAX),
        };
        let are_few = rows * groups * count_of(code) <= PRODUCTS;
        Self {
            code,
            scale_type: weight.scale_type,
            columns,
            groups,
            blocks: blocks.collect(),
            all_codes: in_order.repeat(if are_few { rows * groups } else { 0 }),
            products: vec![0; PRODUCTS],
            picked: Vec::new(),
        }
    }

    pub(super) fn row_len(&self) -> u64 {
        self.columns as u64
    }

    /// `stored` has whole rows.
    pub(super) fn run(
        &mut self,
        arithmetic: &mut Calculator,
        stored: PieceBytes<'_>,
        values: &mut [u8],
    ) -> Result<()> {
        let (in_a_byte, size, scale_size) =
            (self.code.values_in_a_byte(), arithmetic.to.dtype().size(), self.scale_type.size());
        let (most, mut codes, mut blocks) = (self.blocks.len(), 0..0, 0..0);
        for values in values.chunks_mut(most * size) {
            codes = codes.end..codes.end + values.len() / size / in_a_byte;
            blocks = blocks.end..blocks.end + values.len() / size / self.columns * self.groups;
            let stored = stored.part(codes.clone(), blocks.clone(), scale_size);
            if !self.by_products(arithmetic, stored, values)? {
                self.by_scales(arithmetic, stored, values)?;
            }
        }
        Ok(())
    }

    /// Returns whether it could.
    fn by_products(
        &mut self,
        arithmetic: &mut Calculator,
        stored: PieceBytes<'_>,
        values: &mut [u8],
    ) -> Result<bool> {
        let (each, in_a_byte) = (count_of(self.code), self.code.values_in_a_byte());
        let count = stored.scales.len() / self.scale_type.size() * each;
        let Some(codes) = self.all_codes.get(..count / in_a_byte) else { return Ok(false) };
        let piece = Piece::new(
            BlockEncoding::new(self.code, self.scale_type, [1, each as u64]),
            &[count as u64],
        )?;
        let products = &mut self.products[..count];
        arithmetic.converter.dequantize_bytes(
            &piece,
            PieceBytes { codes, ..stored }.quantized(),
            cast_slice_mut::<_, u8>(products),
            SINGLES,
        )?;
        if !are_finite(products) {
            return Ok(false);
        }
        resize(&mut self.picked, stored.codes.len() * in_a_byte)?;
        pick(self.products[..].try_into()?, &self.blocks, stored.codes, &mut self.picked);
        arithmetic.narrow(cast_slice(&self.picked), values)?;
        Ok(true)
    }

    fn by_scales(
        &self,
        arithmetic: &mut Calculator,
        stored: PieceBytes<'_>,
        values: &mut [u8],
    ) -> Result<()> {
        let (is_paired, size) = (self.code == Code::U4x2, self.scale_type.size());
        let (code, codes) = match is_paired {
            true => {
                (Code::U8, stored.codes.iter().flat_map(|pair| [pair & 15, pair >> 4]).collect())
            }
            false => (self.code, stored.codes.to_vec()),
        };
        let blocks = self.blocks[..codes.len()].iter().map(|&block| block as usize);
        let scales = Vec::from_iter(
            blocks.clone().flat_map(|block| &stored.scales[block * size..][..size]).copied(),
        );
        let zeros = stored.zeros.map(|zeros| blocks.map(|block| zeros[block]).collect());
        let zeros = zeros.or_else(|| is_paired.then(|| vec![8; codes.len()]));
        let encoding = BlockEncoding::new(code, self.scale_type, [1, 1]);
        let stored = PieceBytes { codes: &codes, scales: &scales, zeros: zeros.as_deref() };
        arithmetic.run(&encoding, &Piece::new(encoding, &[codes.len() as u64])?, stored, values)
    }
}

#[cfg_attr(x86_simd, multiversion(targets("x86_64+avx512bw", "x86_64+avx2")))]
fn are_finite(products: &[u32]) -> bool {
    products.iter().fold(true, |all, &bits| all & f32::from_bits(bits).is_finite())
}

/// If `picked` is longer than `codes`, each byte has two.
#[cfg_attr(x86_simd, multiversion(targets("x86_64+avx512bw", "x86_64+avx2")))]
fn pick(products: &[u32; PRODUCTS], blocks: &[u32], codes: &[u8], picked: &mut [u32]) {
    const STEP: usize = 512;
    let (in_a_byte, mut places) = (picked.len() / codes.len(), [0u16; STEP]);
    let steps =
        picked.chunks_mut(STEP).zip(blocks.chunks(STEP)).zip(codes.chunks(STEP / in_a_byte));
    for ((picked, blocks), codes) in steps {
        if in_a_byte == 1 {
            for ((place, &block), &code) in places.iter_mut().zip(blocks).zip(codes) {
                *place = (block as u16) << 8 | u16::from(code);
            }
        } else {
            for ((places, blocks), &pair) in
                places.as_chunks_mut().0.iter_mut().zip(blocks.as_chunks::<2>().0).zip(codes)
            {
                *places = [
                    (blocks[0] as u16) << 4 | u16::from(pair & 15),
                    (blocks[1] as u16) << 4 | u16::from(pair >> 4),
                ];
            }
        }
        one_by_one(products, &places, picked);
    }
}

/// It is kept apart, since the instructions that gather vectors are slower.
#[inline(never)]
fn one_by_one(products: &[u32; PRODUCTS], places: &[u16], picked: &mut [u32]) {
    for (own, &place) in picked.iter_mut().zip(places) {
        *own = products[usize::from(place)];
    }
}
