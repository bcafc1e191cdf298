//! What remains of a keyframe that leaves the window: `docs/maths.md#marginalisation`.
//!
//! Its pose is taken as exact, and each of its factors becomes a Gaussian prior on its point and on the stereo
//! rotation. When a point's last factor leaves, what the point knew about that rotation passes to the pair. So nothing
//! is counted twice, and the cost of a keyframe does not grow with the run.

use nalgebra::{Matrix2x6, Matrix3, Vector3};

use super::state::{Prior, ProjectionFactor, Window, WindowPoint};
use crate::estimator::projection::View;
use crate::estimator::robust::cauchy_weight;
use crate::estimator::stereo_correction::WALK_RAD;
use crate::frontend::Side;
use crate::geometry::product::times;

/// Makes room for the next keyframe, if the window is full.
pub fn marginalise_oldest(window: &mut Window) {
    if window.keyframes.len() < window.length {
        return;
    }
    let Some(oldest) = window.keyframes.pop_front() else { return };
    let views = oldest.views(&window.stereo);
    for factor in &oldest.factors {
        let point = &mut window.points[factor.point];
        let stereo_rotation = window.stereo[point.reference_pair].rotation;
        marginalise_factor(point, factor, &views[factor.pair][factor.side as usize], &stereo_rotation);
        point.factors -= 1;
        if point.factors == 0 {
            marginalise_point(&mut point.prior, &mut window.stereo_priors[point.reference_pair], &stereo_rotation);
        }
    }
    window.stereo_priors.iter_mut().for_each(add_random_walk);
}

/// `Λ += w JᵀJ` and `η += w Jᵀ (J x - e)`, with `J` by the point and its reference pair's stereo rotation.
fn marginalise_factor(point: &mut WindowPoint, factor: &ProjectionFactor, view: &View, stereo_rotation: &Vector3<f64>) {
    let Some(projection) = view.project(&point.point.scaled()) else { return };
    let error = projection.against(&factor.measured);
    let mut jacobian = Matrix2x6::zeros();
    jacobian.fixed_columns_mut::<3>(0).copy_from(&error.by_point(view, &point.point));
    match factor.side {
        Side::Left => {}
        Side::Right if factor.pair == point.reference_pair => {
            jacobian.fixed_columns_mut::<3>(3).copy_from(&error.by_stereo_rotation())
        }
        // The prior has no place for another pair's rotation.
        Side::Right => return,
    }
    let weighted = cauchy_weight(error.value.norm_squared()) * jacobian.transpose();
    let target = times(&jacobian, &point.prior_state(stereo_rotation)) - error.value;
    point.prior.information += times(&weighted, &jacobian);
    point.prior.information_vector += times(&weighted, &target);
}

/// Gives the pair the Schur complement, `Λδδ - Λδq Λqq⁻¹ Λqδ` and `ηδ - Λδq Λqq⁻¹ ηq`. The point, which may be
/// observed again, keeps `Λqq` and `ηq - Λqδ δ`: what is known of it at the present rotation `δ`.
fn marginalise_point(of_point: &mut Prior<6>, of_pair: &mut Prior<3>, stereo_rotation: &Vector3<f64>) {
    let Prior { information, information_vector } = std::mem::take(of_point);
    let (own, cross) = (information.fixed_view::<3, 3>(0, 0).into_owned(), information.fixed_view::<3, 3>(0, 3));
    if let Some(own) = own.cholesky() {
        let through_point = own.solve(&cross).transpose();
        of_pair.information += information.fixed_view::<3, 3>(3, 3) - through_point * cross;
        of_pair.information_vector += information_vector.fixed_rows::<3>(3) - through_point * information_vector.xyz();
    }
    of_point.information.fixed_view_mut::<3, 3>(0, 0).copy_from(&own);
    of_point.information_vector.fixed_rows_mut::<3>(0).copy_from(&(information_vector.xyz() - cross * stereo_rotation));
}

/// Adds `σ² I` to the covariance and keeps the mean, by multiplying both `Λ` and `η` by `(I + σ² Λ)⁻¹`.
fn add_random_walk(prior: &mut Prior<3>) {
    let fading = Matrix3::identity() + WALK_RAD.powi(2) * prior.information;
    let kept = fading.try_inverse().unwrap_or_else(Matrix3::identity);
    *prior = Prior { information: kept * prior.information, information_vector: kept * prior.information_vector };
}
