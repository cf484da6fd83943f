//! The built-in roles of Assize, embedded so that they survive packaging. Internal: use the `assize` crate.

#![warn(missing_docs)]

/// What `assize-judge` needs. It may change in any release.
#[doc(hidden)]
pub mod internal {
    /// A role as it ships.
    #[derive(Debug)]
    pub struct BuiltIn {
        pub name: &'static str,
        pub soul: &'static str,
        pub instructions: &'static str,
    }

    macro_rules! built_in {
        ($name:literal) => {
            BuiltIn {
                name: $name,
                soul: include_str!(concat!($name, "/soul.md")),
                instructions: include_str!(concat!($name, "/instructions.md")),
            }
        };
    }

    /// Every built-in role, sorted by name.
    pub const ROLES: &[BuiltIn] = &[
        built_in!("acceptability_judge"),
        built_in!("boundary_prober"),
        built_in!("contract_reader"),
        built_in!("documentation_judge"),
        built_in!("evidence_judge"),
        built_in!("health_analyst"),
        built_in!("novelty_judge"),
        built_in!("regression_judge"),
        built_in!("semantic_prober"),
        built_in!("severity_judge"),
        built_in!("state_prober"),
        built_in!("threat_modeler"),
    ];
}
