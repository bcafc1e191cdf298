//! Which keyframes should have the view of a new one, by where the graph has them.

use nalgebra::{Isometry3, Vector3};

use super::{Here, NEW_VIEW_RAD};
use crate::estimator::Sight;
use crate::map::graph::{Graph, NodeId, Paths, Route, spread_m};

/// What is looked through for keyframes that should be in view: so many nodes along the edges, and keyframes in space.
pub const NEAR_NODES: usize = 64;
const NEAR_KEYFRAMES: usize = 16;
/// The odometry knows the way from a keyframe better than a match would, up to this spread.
const OWN_SPREAD_M: f64 = 0.03;
/// A rotation changes a view by less than a parallax of the same angle does, as it only moves its edges.
const ROTATION_SHARE: f64 = 0.5;
/// Views that differ by this much have little in common.
const OTHER_VIEW_RAD: f64 = 0.7;
/// In 1/m, for a keyframe without features.
const USUAL_INVERSE_DISTANCE: f64 = 0.2;

/// The keyframes near the latest one.
#[derive(Default)]
pub struct Surroundings {
    /// Those that the odometry has just come by.
    pub own: Vec<NodeId>,
    /// Whether one of them has much the same view.
    pub has_own_view: bool,
    pub others: Vec<NodeId>,
    /// Whether one of those should match.
    pub is_mapped: bool,
}

impl Surroundings {
    /// `tracked` are those that have landmarks in common with it.
    pub fn of(graph: &Graph, here: &Here, sight: &Sight, tracked: &[NodeId]) -> Self {
        let (mut surroundings, mut paths) = (Self::default(), Paths::new(graph, here.node));
        let nearness = mean_inverse_distance(sight);
        let along_edges = paths.nearest(NEAR_NODES);
        let in_space = nearest_in_space(graph, here.node).into_iter().filter(|node| !along_edges.contains(node));
        for node in along_edges.iter().copied().chain(in_space) {
            let Some(kept) = &graph[node].sight else { continue };
            let is_just_passed = |route: Route| route.closures.is_empty() && spread_m(&route.pose) < OWN_SPREAD_M;
            let kept_from_query = graph.between(node, here.node) * here.pose.a_from_b;
            let change = change_between(kept, sight, &kept_from_query, nearness);
            if tracked.contains(&node) || paths.near_route_from(node, NEAR_NODES).is_some_and(is_just_passed) {
                surroundings.has_own_view |= change < NEW_VIEW_RAD / 2.0;
                surroundings.own.push(node);
            } else {
                surroundings.is_mapped |= change < 2.0 * NEW_VIEW_RAD;
                surroundings.others.push(node);
            }
        }
        surroundings
    }
}

/// The keyframes of a node's piece that lie nearest to it, however long the way to them.
fn nearest_in_space(graph: &Graph, centre: NodeId) -> Vec<NodeId> {
    let (piece, position) = (graph[centre].piece, graph[centre].map_from_base.translation.vector);
    let keyframes = graph.nodes().filter(|(_, node)| node.piece == piece && node.sight.is_some());
    let mut ranked = Vec::from_iter(
        keyframes.map(|(id, node)| ((node.map_from_base.translation.vector - position).norm_squared().to_bits(), id)),
    );
    if ranked.len() > NEAR_KEYFRAMES {
        ranked.select_nth_unstable(NEAR_KEYFRAMES);
        ranked.truncate(NEAR_KEYFRAMES);
    }
    ranked.sort_unstable();
    ranked.into_iter().map(|(_, id)| id).collect()
}

/// The keyframes among these nodes that share a view with a sight from this pose, the most alike first.
pub fn by_likeness(graph: &Graph, nodes: &[NodeId], sight: &Sight, map_from_base: &Isometry3<f64>) -> Vec<NodeId> {
    let nearness = mean_inverse_distance(sight);
    let change = |&node: &NodeId| {
        let kept_from_query = graph[node].map_from_base.inv_mul(map_from_base);
        Some((change_between(graph[node].sight.as_ref()?, sight, &kept_from_query, nearness), node))
    };
    let mut ranked = Vec::from_iter(nodes.iter().filter_map(change).filter(|(change, _)| *change < OTHER_VIEW_RAD));
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    ranked.into_iter().map(|(_, node)| node).collect()
}

fn mean_inverse_distance(sight: &Sight) -> f64 {
    let sum: f64 = sight.features.iter().map(|feature| f64::from(feature.inverse_distance.max(0.0))).sum();
    if sight.features.is_empty() { USUAL_INVERSE_DISTANCE } else { sum / sight.features.len() as f64 }
}

/// By how many radians a motion changes a sight.
pub fn view_change(motion: &Isometry3<f64>, sight: &Sight) -> f64 {
    motion.translation.vector.norm() * mean_inverse_distance(sight) + ROTATION_SHARE * motion.rotation.angle()
}

/// The same between two keyframes, in which each camera of the query takes the other's that suits it best.
fn change_between(kept: &Sight, query: &Sight, kept_from_query: &Isometry3<f64>, nearness: f64) -> f64 {
    // Summed as likenesses, since a mean of views that have nothing in common might round to less than one of them.
    let likenesses = query.views.iter().map(|view| {
        let changes = kept.views.iter().map(|other| {
            let motion = other.base_from_camera.inv_mul(&(kept_from_query * view.base_from_camera));
            motion.translation.vector.norm() * nearness
                + ROTATION_SHARE * (motion.rotation * Vector3::z()).z.min(1.0).acos()
        });
        OTHER_VIEW_RAD - changes.fold(OTHER_VIEW_RAD, f64::min)
    });
    OTHER_VIEW_RAD - likenesses.sum::<f64>() / query.views.len().max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::estimator::FeatureView;

    #[test]
    fn a_keyframe_is_in_view_from_nearby_and_not_from_afar_with_any_number_of_cameras() {
        for cameras in 1..=8 {
            let view = FeatureView { base_from_camera: Isometry3::identity(), pixel_rad: 0.002 };
            let (sight, mut graph) = (Sight { views: vec![view; cameras], features: Vec::new() }, Graph::default());
            let node = graph.add(Isometry3::identity(), None);
            graph[node].sight = Some(sight.clone().into());
            let in_view = |metres| by_likeness(&graph, &[node], &sight, &Isometry3::translation(metres, 0.0, 0.0));
            assert_eq!([3.0, 4.0, 100.0].map(in_view), [vec![node], vec![], vec![]], "{cameras} cameras");
        }
    }
}
