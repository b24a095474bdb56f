//! The names that an argument may have.

use std::ffi::OsStr;
use std::fmt::Display;
use std::str::FromStr;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Arg, Command};

use crate::{Dtype, Endian, NanPolicy, Rounding, ScaleRule};

pub(super) const DTYPES: &[Dtype] = &[
    Dtype::Bf16,
    Dtype::F16,
    Dtype::F32,
    Dtype::F64,
    Dtype::F8E4M3,
    Dtype::F8E5M2,
    Dtype::F8E4M3Fnuz,
    Dtype::F8E5M2Fnuz,
];
/// The types that a model is computed in.
pub(super) const MODEL_DTYPES: &[Dtype] = DTYPES.split_at(3).0;
pub(super) const HALF_DTYPES: &[Dtype] = DTYPES.split_at(2).0;
pub(super) const SCALE_RULES: [(&str, ScaleRule); 2] =
    [("max", ScaleRule::Ocp), ("search", ScaleRule::Search)];
pub(super) const ROUNDINGS: &[Rounding] = &[
    Rounding::NearestEven,
    Rounding::TowardZero,
    Rounding::TowardPositive,
    Rounding::TowardNegative,
];
pub(super) const NAN_POLICIES: &[NanPolicy] = &[
    NanPolicy::PROPAGATE,
    NanPolicy::CANONICAL,
    NanPolicy::PADDLE,
    NanPolicy::ONNX_RUNTIME,
    NanPolicy::EIGEN,
    NanPolicy::CUDA,
];
pub(super) const ENDIANS: [(&str, Endian); 2] = [("big", Endian::Big), ("little", Endian::Little)];

/// One of the `choices`, by a name or an alias that stands beside it.
pub(super) fn named<T: Copy + Send + Sync + 'static>(
    choices: impl IntoIterator<Item = (impl Into<PossibleValue>, T)>,
) -> impl TypedValueParser<Value = T> {
    let choices = Vec::from_iter(choices.into_iter().map(|(name, value)| (name.into(), value)));
    PossibleValuesParser::new(choices.iter().map(|(name, _)| name.clone())).try_map(move |given| {
        let found = choices.iter().find(|(name, _)| name.matches(&given, true));
        found.map(|&(_, value)| value).ok_or("unknown name")
    })
}

/// One of some values, by any name that its type parses. The help shows each as it prints.
#[derive(Clone)]
pub(super) struct OneOf<T: 'static>(pub(super) &'static [T]);

impl<T: Display> OneOf<T> {
    fn names(&self) -> impl Iterator<Item = PossibleValue> {
        self.0.iter().map(|value| PossibleValue::new(value.to_string()))
    }
}

impl<T: Clone + Display + FromStr + PartialEq + Send + Sync> TypedValueParser for OneOf<T> {
    type Value = T;

    fn parse_ref(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        name: &OsStr,
    ) -> Result<T, clap::Error> {
        let parse = |name: &str| name.parse().ok().filter(|value| self.0.contains(value));
        match name.to_str().and_then(parse) {
            Some(value) => Ok(value),
            // clap's own parser words the error, with the choices and the nearest of them.
            None => {
                PossibleValuesParser::new(self.names()).parse_ref(command, arg, name)?;
                Err(clap::Error::new(clap::error::ErrorKind::InvalidValue))
            }
        }
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(self.names()))
    }
}
