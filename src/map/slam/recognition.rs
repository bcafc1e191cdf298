//! Which places of the map a new keyframe is held against, and which of them it matches.

use std::collections::BTreeSet;

use nalgebra::Isometry3;

use super::closures::sure_route;
use super::proof::{Match, RIVAL_FACTOR};
use super::surroundings::{NEAR_NODES, Surroundings, by_likeness};
use super::{Here, Slam};
use crate::map::graph::{Constraints, Graph, NodeId, Paths, spread_m};
use crate::map::places::{Place, Query, Registration};
use crate::odometry::Keyframe;

/// How many places are tried: where earlier matches lead, near a hint, and of the index's.
const FOLLOWED_TRIES: usize = 3;
const HINTED_TRIES: usize = 4;
const SEARCHED_TRIES: usize = 8;
/// Where nothing is expected and nothing has matched, most tries are in vain. A loop has more keyframes in which to show.
const SEARCHED_TRIES_ON_NEW_GROUND: usize = 4;
/// Where the graph's own pose has just matched, the index can only add another loop or a rival.
const SEARCHED_TRIES_WHEN_KNOWN: usize = 2;
/// A hint speaks against a place that is this much further from it than another, which is within twice that.
const HINT_MARGIN_M: f64 = 1.0;
/// Two keyframes of one place agree on gravity to within this angle.
const MAX_TILT_RAD: f64 = 0.1;

/// A match convinces with this many inliers, which are this share of the features in view. In another light, and from
/// the other side, the true place has about twice that. Chance gives under half.
pub const MIN_INLIERS: usize = 20;
const MIN_INLIER_SHARE: f64 = 0.08;
/// They must lie in most parts of the view, and not nearly all on one object or one plane.
const MIN_SPREAD: f64 = 0.5;
const MIN_BESIDE_ONE_OBJECT: usize = MIN_INLIERS / 2;
const MIN_BESIDE_ONE_PLANE: f64 = 0.1;
/// A feature at a wrong distance outweighs this many. The edges of things give the true place one in seven inliers.
const INLIERS_PER_CONTRADICTION: usize = 2;
/// However many inliers there are, only this share of the view may have another shape. Moving a fifth of the goods gives half of it.
const MAX_DIFFERING_SHARE: f64 = 0.2;
/// And they must fix the pose to this spread, which far points alone do not.
const MAX_POSE_SPREAD_M: f64 = 0.5;
/// The map has a view already if this share of its features match. A second lap gives about twice that.
const COVERED_SHARE: f64 = 0.3;

/// One keyframe's tries.
struct Search<'a> {
    graph: &'a Graph,
    here: &'a Here,
    keyframe: &'a Keyframe,
    query: Query<'a>,
    constraints: Constraints,
    own: &'a [NodeId],
    tried: BTreeSet<NodeId>,
    matches: Vec<Match>,
}

impl Slam {
    pub(super) fn recognise(&self, here: &Here, keyframe: &Keyframe, surroundings: &Surroundings) -> Vec<Match> {
        let (Surroundings { own, others, .. }, graph, sight) = (surroundings, &self.graph, &keyframe.sight);
        let tried = own.iter().copied().chain([here.node]).collect();
        let mut search = Search {
            graph,
            here,
            keyframe,
            query: Query::new(sight),
            constraints: self.constraints,
            own,
            tried,
            matches: Vec::new(),
        };

        search.try_from(&(graph[here.node].map_from_base * here.pose.a_from_b), others);
        let is_known = search.matches.iter().any(|found| found.is_covering);
        // A match that needs a proof may have its rival among the nearby keyframes.
        let is_sure = search.matches.iter().any(|found| found.is_covering && sure_route(graph, found).is_some());
        let no_news: &[NodeId] = if is_sure { others } else { &[] };
        // A rival that the index merely misses must not pass for refuted.
        let leads = self.closures.leads(graph, graph[here.node].piece);
        for lead in leads.iter().take(FOLLOWED_TRIES) {
            let map_from_node =
                graph[lead.keyframe].map_from_base * lead.pose.a_from_b * graph.between(lead.node, here.node);
            search
                .try_from(&(map_from_node * here.pose.a_from_b), &Paths::new(graph, lead.keyframe).nearest(NEAR_NODES));
        }
        let hinted = self.hint.map(|hint| hint.map_from_odom * here.odom_from_base);
        if let Some((hinted, first)) = hinted.zip(graph.pieces().next()) {
            let near = by_likeness(graph, &graph.members(first), sight, &hinted);
            near.into_iter().take(HINTED_TRIES).for_each(|node| search.try_keyframe(node));
        }
        let searched =
            self.index.search(graph, sight, |node| !search.tried.contains(&node) && !no_news.contains(&node));
        let is_on_new_ground = graph.pieces().len() == 1 && !surroundings.is_mapped && leads.is_empty();
        let tries = |matches: &[Match]| match matches {
            _ if is_known => SEARCHED_TRIES_WHEN_KNOWN,
            [] if is_on_new_ground => SEARCHED_TRIES_ON_NEW_GROUND,
            _ => SEARCHED_TRIES,
        };
        for (rank, node) in searched.into_iter().enumerate() {
            if rank >= tries(&search.matches) {
                break;
            }
            search.try_keyframe(node);
        }
        hinted.iter().for_each(|hinted| search.keep_nearest_to(hinted));
        search.matches
    }
}

impl Search<'_> {
    /// Tries the place among these nodes that should be in view from a pose. If it is, the others are no news.
    fn try_from(&mut self, map_from_base: &Isometry3<f64>, nodes: &[NodeId]) {
        let in_view = by_likeness(self.graph, nodes, &self.keyframe.sight, map_from_base);
        let Some(&node) = in_view.iter().find(|node| !self.own.contains(node)) else { return };
        if self.tried.insert(node) && self.try_place(node, &self.graph[node].map_from_base.inv_mul(map_from_base)) {
            self.tried.extend(in_view);
        }
    }

    /// One keyframe is quick to try, and gives its place a guess.
    fn try_keyframe(&mut self, node: NodeId) {
        let Some(kept) = self.graph[node].sight.as_ref().filter(|_| self.tried.insert(node)) else { return };
        if let Some(rough) = self.query.locate_in(kept) {
            self.try_place(node, &rough);
        }
    }

    /// Returns whether it has given a convincing match.
    fn try_place(&mut self, node: NodeId, guess: &Isometry3<f64>) -> bool {
        let (place, ups) = (Place::around(self.graph, node, self.own), self.graph[node].up.zip(self.keyframe.up));
        let is_level = |found: &Registration| {
            ups.is_none_or(|(kept, up)| kept.angle(&(found.pose.a_from_b.rotation * up)) < MAX_TILT_RAD)
        };
        let Some(found) = self.query.register(&place.sight, guess).filter(is_level) else { return false };
        let is_convincing = is_convincing(&found);
        self.tried.extend(place.keyframes);
        self.matches.push(Match {
            keyframe: node,
            node: self.here.node,
            pose: self.constraints.applied_to(found.pose.then(&self.here.pose.inverse())),
            inliers: found.inliers,
            evidence: evidence(&found),
            is_convincing,
            is_covering: is_convincing
                && found.inliers as f64 >= COVERED_SHARE * self.keyframe.sight.features.len() as f64,
        });
        is_convincing
    }

    /// Of places that match about as well, it keeps the one that is nearest to a hint.
    fn keep_nearest_to(&mut self, hinted: &Isometry3<f64>) {
        let distance_m = |found: &Match| {
            hinted.inv_mul(&(self.graph[found.keyframe].map_from_base * found.pose.a_from_b)).translation.vector.norm()
        };
        let is_hinted = |found: &&Match| found.is_convincing && distance_m(found) < 2.0 * HINT_MARGIN_M;
        let nearest = self.matches.iter().filter(is_hinted).min_by(|a, b| distance_m(a).total_cmp(&distance_m(b)));
        let Some((nearest_m, inliers)) = nearest.map(|found| (distance_m(found), found.inliers)) else { return };
        self.matches
            .retain(|found| distance_m(found) < nearest_m + HINT_MARGIN_M || found.inliers >= RIVAL_FACTOR * inliers);
    }
}

fn evidence(found: &Registration) -> usize {
    found.inliers.saturating_sub(INLIERS_PER_CONTRADICTION * found.shape.contradictions)
}

fn is_convincing(found @ Registration { pose, inliers, overlap, shape }: &Registration) -> bool {
    *inliers >= MIN_INLIERS
        && evidence(found) > 0
        && *inliers as f64 >= MIN_INLIER_SHARE * overlap.features as f64
        && shape.differing_share <= MAX_DIFFERING_SHARE
        && overlap.spread >= MIN_SPREAD
        && overlap.beside_one_object >= MIN_BESIDE_ONE_OBJECT
        && overlap.beside_one_plane.is_none_or(|ratio| ratio >= MIN_BESIDE_ONE_PLANE)
        && spread_m(pose) < MAX_POSE_SPREAD_M
}
