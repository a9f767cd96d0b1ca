//! The profile's closed vocabularies.

/// An enum whose variants are written as fixed words.
macro_rules! words {
    ($(#[$doc:meta])* $type:ident { $($(#[$about:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $type {
            $(#[doc = concat!("`", $word, "`.")] $(#[$about])* $variant),+
        }

        impl $type {
            /// Every variant, in order.
            pub const ALL: &[Self] = &[$(Self::$variant),+];
            /// Their words.
            pub const WORDS: &[&str] = &[$($word),+];
        }

        impl std::str::FromStr for $type {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                let position = Self::WORDS.iter().position(|known| *known == word);
                position.map(|it| Self::ALL[it]).ok_or_else(|| format!("expected `{}`", Self::WORDS.join("` or `")))
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(Self::WORDS[*self as usize])
            }
        }

        plimsoll_canon::serde_as_text!($type);
    };
}

pub(crate) use words;

words! {
    /// What an event records.
    EventType {
        Registered = "record_registered",
        ArtifactAdded = "artifact_added",
        Result = "result_recorded",
        Evaluated = "admissibility_evaluated",
        Excluded = "exclusion_activated",
        Verified = "verification_recorded",
        Retired = "claim_retired",
        Reparameterized = "model_reparameterized",
        Superseded = "record_superseded",
        Withdrawn = "record_withdrawn",
        Valued = "valuation_recorded",
        Note = "note_added",
    }
}

words! {
    /// Where a record stands in its lifecycle.
    State {
        Registered = "registered",
        Observed = "observed",
        Admissible = "admissible",
        Inadmissible = "inadmissible",
        Indeterminate = "indeterminate",
        Excluded = "excluded",
        Retired = "retired",
        Superseded = "superseded",
        Withdrawn = "withdrawn",
    }
}

words! {
    /// What an actor may do.
    Role {
        Claimant = "claimant",
        Operator = "operator",
        Evaluator = "evaluator",
        Verifier = "verifier",
        Steward = "steward",
    }
}

words! {
    /// What an actor declares itself to be.
    ActorKind { Human = "human", Organization = "organization", Automated = "automated" }
}

words! {
    /// What an artifact is.
    ArtifactRole {
        Registration = "registration",
        Code = "code",
        Data = "data",
        Result = "result",
        Report = "report",
        AutomatedInterpretation = "automated_interpretation",
    }
}

words! {
    /// When a procedure was fixed, by its author's word.
    Timing { Prospective = "prospective", Transcribed = "transcribed", PostHoc = "post_hoc" }
}

words! {
    /// What a gate guards.
    GateKind { Calibration = "calibration", Power = "power", Other = "other" }
}

words! {
    /// A gate, over all attempts.
    GateStatus { Pass = "pass", Fail = "fail", NotEvaluated = "not_evaluated" }
}

words! {
    /// Admissibility: what the binding gates come to.
    Verdict { Pass = "pass", Fail = "fail", Indeterminate = "indeterminate" }
}

words! {
    /// What the attempts found.
    Outcome { Signal = "signal", Null = "null", Inconclusive = "inconclusive" }
}

words! {
    /// What a verifier found.
    Verification { Confirmed = "confirmed", Disputed = "disputed" }
}

words! {
    /// What became of an exclusion.
    ExclusionStatus {
        Standing = "standing",
        /// A later result voided it.
        Voided = "voided",
        StoodAtSupersession = "stood_at_supersession",
    }
}
