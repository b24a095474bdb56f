//! Which type `llama-quantize` gives each weight under each of its names. People know those names by their sizes.

use super::gguf::Duty::{self, AttentionOutput, Down, Key, Output, Value};
use crate::Dtype;
use crate::ggml::BlockType::{
    self, IQ4NL, IQ4XS, Q2K, Q3K, Q4_0, Q4_1, Q4K, Q5_0, Q5_1, Q5K, Q6K, Q8_0,
};
use When::{EightExperts, First, FirstShare, Grouped, Imatrix, Large, Sensitive};

#[derive(Clone, Copy)]
pub(crate) enum When {
    /// The weight is among this many first ones of its duty.
    First(u64),
    /// It is in the first of this many shares of the layers.
    FirstShare(u64),
    /// It is in the first or the last eighth of the layers, or in every third one between them.
    Sensitive,
    /// Four or more heads share their keys and values.
    Grouped,
    /// The model has 80 layers and shared heads, as those of 70 billion weights do.
    Large,
    EightExperts,
    /// Whether an imatrix is given.
    Imatrix(bool),
}

/// All its conditions must hold.
pub(crate) type Exception = (Duty, &'static [When], BlockType);

pub(crate) struct Mix {
    pub(crate) name: &'static str,
    /// Its `general.file_type`.
    pub(crate) number: u32,
    pub(crate) usual: BlockType,
    /// The first that applies counts.
    exceptions: &'static [&'static [Exception]],
}

const COMMON: &[Exception] =
    &[(Output, &[], Q6K), (Value, &[EightExperts], Q8_0), (Key, &[EightExperts], Q8_0)];
const UNDER_FIVE_BITS: &[Exception] = &[(AttentionOutput, &[EightExperts], Q5K)];
const SENSITIVE: &[Exception] = &[(Value, &[Sensitive], Q6K), (Down, &[Sensitive], Q6K)];
const LARGE: &[Exception] = &[(Value, &[Large], Q5K)];

#[rustfmt::skip]
pub(crate) const MIXES: &[Mix] = &[
    mix("q8_0", 7, Q8_0, &[]),
    mix("q6_k", 18, Q6K, &[COMMON]),
    mix("q5_k_m", 17, Q5K, &[COMMON, SENSITIVE]),
    mix("q4_k_m", 15, Q4K, &[COMMON, UNDER_FIVE_BITS, SENSITIVE, LARGE]),
    mix("q4_k_s", 14, Q4K, &[COMMON, UNDER_FIVE_BITS, LARGE, &[(Value, &[First(4)], Q5K), (Down, &[FirstShare(8)], Q5K)]]),
    mix("q4_0", 2, Q4_0, &[COMMON, &[(Down, &[FirstShare(8), Imatrix(true)], Q4_1)]]),
    mix("iq4_xs", 30, IQ4XS, &[COMMON, UNDER_FIVE_BITS, &[(Value, &[Grouped], Q5K), (Down, &[FirstShare(8), Imatrix(false)], Q5K)]]),
    mix("q3_k_m", 12, Q3K, &[COMMON, UNDER_FIVE_BITS, LARGE, &[
        (Value, &[First(2)], Q5K), (Value, &[], Q4K), (Down, &[FirstShare(16)], Q5K), (Down, &[], Q4K), (AttentionOutput, &[], Q4K),
    ]]),
    mix("q2_k", 10, Q2K, &[COMMON, UNDER_FIVE_BITS, LARGE, &[
        (Value, &[Grouped], Q4K), (Value, &[], Q3K), (Down, &[], Q3K), (AttentionOutput, &[], Q3K),
    ]]),
];

/// What takes the place of a type whose blocks do not divide a row. After that comes f16.
pub(crate) const FALLBACKS: [(BlockType, BlockType); 6] =
    [(Q2K, Q4_0), (Q3K, Q4_0), (Q4K, Q5_0), (Q5K, Q5_1), (Q6K, Q8_0), (IQ4XS, IQ4NL)];

/// The `general.file_type` of a model that is not quantised.
pub(crate) const PLAIN_NUMBERS: [(Dtype, u32); 3] =
    [(Dtype::F32, 0), (Dtype::F16, 1), (Dtype::Bf16, 32)];

const fn mix(
    name: &'static str,
    number: u32,
    usual: BlockType,
    exceptions: &'static [&'static [Exception]],
) -> Mix {
    Mix { name, number, usual, exceptions }
}

impl Mix {
    pub(crate) fn type_of(&self, duty: Duty, holds: impl Fn(When) -> bool) -> BlockType {
        let mut exceptions = self.exceptions.iter().copied().flatten();
        let found = exceptions.find(|(own, conditions, _)| {
            *own == duty && conditions.iter().all(|&when| holds(when))
        });
        found.map_or(self.usual, |&(_, _, block_type)| block_type)
    }
}
