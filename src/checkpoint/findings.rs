//! Every refusal and warning that a setting bears on, as data. `Allowed` decides which are fatal. The
//! library and the command each add their own words for the way on, since one has options and the
//! other flags.

use std::fmt;

use anyhow::{Result, ensure};

use crate::{Dtype, Overflow};

/// An option of the library, or a flag of the command, that takes patterns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Patterns {
    Exclude,
    Include,
    Keep,
    KeepFile,
    Key,
    Only,
    TensorType,
}

/// What would spare values that their new type cannot hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cure {
    /// A type that holds them.
    pub(crate) wider: Option<Dtype>,
    /// The tensors can keep their type, and no loader would cast them.
    pub(crate) can_keep: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    /// A file has changed since it was opened.
    Changed,
    OutOfMemory,
    /// The file has another `format`, which may be one that can be read. It was to be read `as_raw`
    /// data, which it might be after all.
    OtherFormat {
        format: Option<&'static str>,
        as_raw: bool,
    },
    /// A layout is unknown or damaged, and no setting would help.
    Unreadable,
    /// The user's block means what the cause says.
    ForbiddenBlock,
    UnknownBlock,
    AmbiguousBlock,
    /// An array's type is only bytes.
    UnknownType,
    /// It is not clear which entry of a PyTorch file holds the weights.
    UnknownKey,
    /// An entry cannot be read, and another may hold the weights.
    OtherEntry,
    SecondCopy,
    OtherModels,
    /// Two files would get one name.
    NameClash,
    /// A link leads to what may be private.
    ForeignLink,
    /// The user keeps a file that cannot stay as it is.
    MustChange,
    /// A weight cannot be quantised.
    NotFinite,
    /// A quantised weight would overflow the type that it is loaded in.
    OverflowsWhenLoaded,
    /// No loader would read the result rightly.
    Unloadable,

    MissingShard,
    /// The usual reading of a layout would be a guess.
    DoubtfulLayout,
    Overflowed(Cure),
    /// The low values of a mask have become the lowest of their type.
    ClippedMask,
    InfiniteScale,
    Vanished(Cure),
    /// A tensor keeps its type, but a loader would cast it to the config's new one.
    OverflowsInLoader(Cure),
    /// Only vLLM and SGLang would load the result rightly. transformers would load the scheme `instead`.
    OnlyForServers {
        instead: Option<&'static str>,
    },

    /// A pattern has matched nothing.
    Unmatched(Patterns),
    IgnoredBlock,
    /// Files cannot be cut into shards.
    Uncut,
    /// It is worth knowing, and no result is wrong for it.
    Remark,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Finding {
    pub(crate) kind: Kind,
    /// It names no setting.
    pub(crate) cause: String,
}

impl Kind {
    pub(crate) fn because(self, cause: impl Into<String>) -> Finding {
        Finding { kind: self, cause: cause.into() }
    }

    /// The kind of an error, if it is a finding.
    pub(crate) fn of(error: &anyhow::Error) -> Option<Self> {
        error.downcast_ref::<Finding>().map(|finding| finding.kind)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Finding {}

/// The whole message of an error. `word` is a front end's sentence for a finding.
pub(crate) fn explain(error: &anyhow::Error, word: fn(&Finding) -> String) -> String {
    let links =
        error.chain().map(|link| link.downcast_ref().map_or_else(|| link.to_string(), word));
    Vec::from_iter(links).join(": ")
}

/// Whether the system is at fault, and not the model.
pub(crate) fn is_accident(error: &anyhow::Error) -> bool {
    error.is::<std::io::Error>()
        || matches!(Kind::of(error), Some(Kind::Changed | Kind::OutOfMemory))
}

/// What the user has allowed, or the job can bear.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Allowed {
    /// The job needs only some of the model.
    pub(crate) missing_shards: bool,
    pub(crate) assumed_layout: bool,
    pub(crate) saturation: bool,
    pub(crate) overflow: bool,
    pub(crate) only_servers: bool,
    /// No value may overflow, whatever else is allowed.
    pub(crate) is_strict: bool,
}

impl Allowed {
    pub(crate) fn is_fatal(self, kind: Kind) -> bool {
        match kind {
            Kind::MissingShard => !self.missing_shards,
            Kind::DoubtfulLayout => !self.assumed_layout,
            Kind::Overflowed(_) => self.is_strict || !self.overflow && !self.saturation,
            Kind::ClippedMask => self.is_strict,
            Kind::InfiniteScale => self.is_strict || !self.overflow,
            Kind::Vanished(_) | Kind::OverflowsInLoader(_) => !self.overflow,
            Kind::OnlyForServers { .. } => !self.only_servers,
            Kind::Unmatched(_) | Kind::IgnoredBlock | Kind::Uncut | Kind::Remark => false,
            _ => true,
        }
    }

    /// Fails with the first finding that is fatal. The others are warnings.
    pub(crate) fn check<'f>(self, findings: impl IntoIterator<Item = &'f Finding>) -> Result<()> {
        findings.into_iter().try_for_each(|finding| {
            ensure!(!self.is_fatal(finding.kind), finding.clone());
            Ok(())
        })
    }

    pub(crate) fn on_overflow(self) -> Overflow {
        match self {
            Self { saturation: true, .. } => Overflow::Saturate,
            Self { overflow: true, .. } => Overflow::Ieee,
            _ => Overflow::Auto,
        }
    }
}
