//! The one table of lens models, under the names that files and messages give them.

use anyhow::{Context, Result, ensure};

use crate::Distortion;

/// The most coefficients that a model has.
const MAX_TERMS: usize = 14;

/// One row of the table.
pub struct LensModel {
    /// The usual one first.
    names: &'static [&'static str],
    /// Its coefficients, in the order that lists give them.
    pub terms: &'static [&'static str],
    /// How many of them a list must have.
    needed: usize,
    /// Whether it replaces the pinhole projection, and does not merely distort it.
    is_projection: bool,
    build: fn([f64; MAX_TERMS]) -> Distortion,
}

const MODELS: &[LensModel] = &[
    LensModel {
        names: &["none", "pinhole", ""],
        terms: &[],
        needed: 0,
        is_projection: false,
        build: |_| Distortion::None,
    },
    LensModel {
        names: &["plumb_bob", "rational_polynomial", "rational"],
        terms: &["k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6", "s1", "s2", "s3", "s4", "tau_x", "tau_y"],
        needed: 4,
        is_projection: false,
        build: of_opencv,
    },
    LensModel {
        names: &["radtan", "radial-tangential", "pinhole-radtan8"],
        terms: &["k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"],
        needed: 4,
        is_projection: false,
        build: of_opencv,
    },
    LensModel {
        names: &["equidistant", "equi", "fisheye", "kb4"],
        terms: &["k1", "k2", "k3", "k4"],
        needed: 4,
        is_projection: false,
        build: |[k1, k2, k3, k4, ..]| Distortion::Equidistant { k: [k1, k2, k3, k4] },
    },
    LensModel {
        names: &["fov"],
        terms: &["w"],
        needed: 1,
        is_projection: false,
        build: |[w, ..]| Distortion::FieldOfView { w },
    },
    LensModel {
        names: &["ds"],
        terms: &["xi", "alpha"],
        needed: 2,
        is_projection: true,
        build: |[xi, alpha, ..]| Distortion::DoubleSphere { xi, alpha },
    },
    LensModel {
        names: &["eucm"],
        terms: &["alpha", "beta"],
        needed: 2,
        is_projection: true,
        build: |[alpha, beta, ..]| Distortion::ExtendedUnified { alpha, beta },
    },
    LensModel {
        names: &["ucm"],
        terms: &["alpha"],
        needed: 1,
        is_projection: true,
        build: |[alpha, ..]| Distortion::ExtendedUnified { alpha, beta: 1.0 },
    },
    LensModel {
        names: &["omni"],
        terms: &["xi", "k1", "k2", "p1", "p2"],
        needed: 1,
        is_projection: true,
        build: |[xi, k1, k2, p1, p2, ..]| Distortion::Omni { xi, k: [k1, k2], p: [p1, p2] },
    },
];

/// The simplest model that has OpenCV's coefficients.
fn of_opencv(terms @ [k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4, tau_x, tau_y]: [f64; MAX_TERMS]) -> Distortion {
    let (k, p) = ([k1, k2, k3, k4, k5, k6], [p1, p2]);
    match terms.iter().rposition(|&term| term != 0.0) {
        None => Distortion::None,
        Some(..8) => Distortion::RadialTangential { k, p },
        Some(_) => Distortion::ThinPrismTilted { k, p, s: [s1, s2, s3, s4], tau: [tau_x, tau_y] },
    }
}

/// The model of this name, of either kind.
pub fn named(name: &str) -> Result<&'static LensModel> {
    find(name, |_| true)
}

/// The distortion of a pinhole camera.
pub fn distortion(name: &str, coefficients: &[f64]) -> Result<Distortion> {
    find(name, |model| !model.is_projection)?.with(name, coefficients)
}

/// A lens as Kalibr and EuRoC give it: a projection with parameters of its own, and then a distortion.
pub fn projection(name: &str, own: &[f64], distortion: Distortion) -> Result<Distortion> {
    let unfit = || format!("the camera model {name} does not take {} intrinsics with this distortion", own.len() + 4);
    if name == "pinhole" {
        return own.is_empty().then_some(distortion).with_context(unfit);
    }
    let model = find(name, |model| model.is_projection)?;
    let terms = match distortion {
        Distortion::None => Some(own.to_vec()),
        Distortion::RadialTangential { k: [k1, k2, 0.0, 0.0, 0.0, 0.0], p } => Some([own, &[k1, k2], &p].concat()),
        _ => None,
    };
    let terms = terms.filter(|terms| own.len() == model.needed && terms.len() <= model.terms.len());
    model.with(name, &terms.with_context(unfit)?)
}

fn find(name: &str, is_allowed: fn(&LensModel) -> bool) -> Result<&'static LensModel> {
    let allowed = || MODELS.iter().filter(|model| is_allowed(model));
    allowed().find(|model| model.names.contains(&name)).with_context(|| {
        let names: Vec<_> = allowed().map(|model| model.names[0]).collect();
        format!("the lens model {name:?} is not supported: use pinhole or one of {}", names.join(", "))
    })
}

impl LensModel {
    /// Zeros beyond the model's own coefficients are padding. `name` is what the source calls it.
    pub fn with(&self, name: &str, coefficients: &[f64]) -> Result<Distortion> {
        let (count, most) = (coefficients.len(), self.terms.len());
        let is_zero_from = |first| coefficients.iter().skip(first).all(|&coefficient| coefficient == 0.0);
        ensure!(
            is_zero_from(most),
            "{name} has {count} coefficients, but rigodom takes {most} for it: check the model's name"
        );
        let distortion = (self.build)(std::array::from_fn(|term| coefficients.get(term).copied().unwrap_or(0.0)));
        ensure!(
            count >= self.needed || distortion == Distortion::None,
            "{name} has {count} coefficients: it needs {}",
            self.terms[..self.needed].join(", ")
        );
        Ok(distortion)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_means_one_model() {
        let names: Vec<_> = MODELS.iter().flat_map(|model| model.names).collect();
        assert_eq!(std::collections::BTreeSet::from_iter(&names).len(), names.len());
    }

    #[test]
    fn a_list_of_the_wrong_length_is_refused_but_zeros_may_pad_it() {
        assert_eq!(
            distortion("fisheye", &[0.1, 0.0, 0.0, 0.2, 0.0]).unwrap(),
            named("kb4").unwrap().with("", &[0.1, 0.0, 0.0, 0.2]).unwrap()
        );
        assert_eq!(distortion("radtan", &[]).unwrap(), Distortion::None);
        let refusal = |name, coefficients: &[f64]| distortion(name, coefficients).unwrap_err().to_string();
        assert_eq!(refusal("radtan", &[0.1, 0.2]), "radtan has 2 coefficients: it needs k1, k2, p1, p2");
        assert!(refusal("equidistant", &[0.1; 5]).contains("takes 4"));
        assert!(refusal("none", &[0.1]).contains("takes 0"));
        assert!(refusal("ds", &[0.1, 0.5]).contains("not supported"));
    }

    #[test]
    fn only_the_omni_projection_takes_a_distortion_too() {
        let radtan = || distortion("radtan", &[0.1, 0.2, 0.3, 0.4]).unwrap();
        let omni = Distortion::Omni { xi: 0.9, k: [0.1, 0.2], p: [0.3, 0.4] };
        assert_eq!(projection("omni", &[0.9], radtan()).unwrap(), omni);
        assert!(projection("ds", &[0.1, 0.5], radtan()).is_err());
        assert!(projection("omni", &[0.9, 0.1], Distortion::None).is_err());
        assert!(projection("pinhole", &[0.9], radtan()).is_err());
    }
}
