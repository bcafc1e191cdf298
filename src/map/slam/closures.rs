//! Which matches become edges of the graph, and which edges are taken back.

use std::collections::{BTreeMap, BTreeSet};

use tracing::debug;

use super::proof::{AGREEMENT_CHI2, Belief, LAST_WITNESSES, Match, Proof, Unproven, Witnesses, agree};
use super::surroundings::NEAR_NODES;
use crate::map::graph::{Closure, Constraints, Edge, Graph, NodeId, Paths, Piece, Route, spread_m};

/// Where the graph knows a pose this well, no other place fits within its doubt, and a match that agrees needs no proof.
/// Over more edges than this it would close a new loop.
const SURE_SPREAD_M: f64 = 0.1;
const MAX_SURE_EDGES: usize = 24;
/// However long a closure has stood, it goes once so many nodes have missed the view that it gave them, and have all
/// found one other place.
const REFUTING_NODES: usize = 12;

/// What a query's matches have done to the graph.
#[derive(Default)]
pub struct Outcome {
    pub edges: usize,
    /// Those that a new closure bends: all that were nearer to its one end than its other was.
    pub loop_nodes: Vec<NodeId>,
    /// The nodes whose views the map turned out to have.
    pub covered: Vec<NodeId>,
}

#[derive(Default)]
pub struct Closures {
    unproven: Unproven,
    /// For each closure that stands, the number of nodes that have borne it out.
    support: BTreeMap<Closure, usize>,
    /// The last to have done so.
    supporter: Option<NodeId>,
    queries: u64,
    pub taken_back: usize,
}

impl Closures {
    /// The places that were known again.
    pub fn count(&self) -> usize {
        self.support.keys().filter(|closure| closure.is_place()).count()
    }

    /// For a step that was only predicted, and so is the first to give way.
    pub fn guess(&mut self) -> Closure {
        let guess = Closure::Guess(self.queries);
        self.support.insert(guess, 0);
        guess
    }

    /// The unproven matches of a piece that are worth following up, the best first.
    pub fn leads(&self, graph: &Graph, piece: Piece) -> Vec<&Match> {
        self.unproven.leads(graph, piece, (self.queries + 1).saturating_sub(LAST_WITNESSES as u64))
    }

    /// Takes the matches of one query. `is_mapped` says whether the graph has a keyframe with about its view.
    pub fn consider(&mut self, graph: &mut Graph, matches: Vec<Match>, is_mapped: bool) -> Outcome {
        self.queries += 1;
        let (mut outcome, mut confirmed, mut doubted) = (Outcome::default(), BTreeSet::new(), Vec::new());
        let (mut belief, node) =
            (if is_mapped { Belief::Refuted } else { Belief::Untested }, matches.first().map(|found| found.node));
        for found in matches {
            match sure_route(graph, &found) {
                Some(Route { closures, .. }) => {
                    accept(graph, &found, closures.last().copied(), &mut outcome);
                    belief = if closures.is_empty() { belief } else { Belief::Confirmed };
                    confirmed.extend(closures.into_iter().filter(|_| found.is_convincing));
                }
                None => doubted.push(found),
            }
        }
        // Standing still adds no support.
        if !confirmed.is_empty() && std::mem::replace(&mut self.supporter, node) != node {
            confirmed.iter().for_each(|closure| _ = self.support.entry(*closure).and_modify(|nodes| *nodes += 1));
        }
        self.unproven.add(&doubted, self.queries, belief);
        if let Some(best) = most_convincing(doubted.iter()) {
            self.try_to_close(graph, &best, Witnesses::Queries, &mut outcome);
        }
        outcome
    }

    /// Says that the odometry was lost after this node. If its piece was too short for a proof, it gets a last try, but
    /// not at a loaded map.
    pub fn conclude(&mut self, graph: &mut Graph, node: NodeId) -> Outcome {
        let (mut outcome, members) = (Outcome::default(), Paths::new(graph, node).nearest(LAST_WITNESSES));
        let is_own = |found: &&Match| {
            members.contains(&found.node) && !graph[graph.anchor(graph[found.keyframe].piece)].is_loaded
        };
        if let Some(best) =
            most_convincing(self.unproven.matches().filter(is_own)).filter(|_| members.len() < LAST_WITNESSES)
        {
            self.queries += 1;
            self.try_to_close(graph, &best, Witnesses::Places, &mut outcome);
        }
        outcome
    }

    /// Takes back the matches of these nodes that the optimised graph is far from. Returns whether there were any.
    pub fn take_back_strained(&mut self, graph: &mut Graph, nodes: &[NodeId]) -> bool {
        let edges = nodes.iter().flat_map(|&node| graph[node].neighbours.iter().map(move |&next| [node, next]));
        let is_strained = |&[a, b]: &[NodeId; 2]| {
            let edge = graph.edge(a, b);
            edge.closure.is_some() && graph.chi2([a, b], &edge) > AGREEMENT_CHI2
        };
        let strained = Vec::from_iter(edges.filter(is_strained));
        if !strained.is_empty() {
            let suspects = BTreeSet::from_iter(strained.iter().filter_map(|&[a, b]| graph.edge(a, b).closure));
            graph.cut(&strained);
            suspects
                .into_iter()
                .filter(|&closure| edges_of(graph, closure).is_empty())
                .for_each(|closure| self.give_up(closure));
        }
        !strained.is_empty()
    }

    /// Says that a node is about to be removed.
    pub fn forget(&mut self, node: NodeId) {
        self.unproven.forget(node);
    }

    fn try_to_close(&mut self, graph: &mut Graph, found: &Match, witnesses: Witnesses, outcome: &mut Outcome) {
        let Some(proof) =
            self.unproven.prove(graph, found, witnesses).filter(|proof| self.make_room(graph, found, proof))
        else {
            return;
        };
        let mut paths = Paths::new(graph, found.node);
        paths.route_from(found.keyframe);
        outcome.loop_nodes = paths.into_reached();
        let (closure, nodes) = (Closure::Place(self.queries), proof.dissenting);
        let matches = self.unproven.take(proof);
        debug!("map: a place is known again, from {} matches", matches.len());
        matches.iter().for_each(|found| accept(graph, found, Some(closure), outcome));
        self.support.insert(closure, nodes);
    }

    /// Whether the graph allows a match, if need be without a closure that its proof outweighs.
    fn make_room(&mut self, graph: &mut Graph, found: &Match, proof: &Proof) -> bool {
        let contradiction = |graph: &Graph| {
            Paths::new(graph, found.node).route_from(found.keyframe).filter(|route| !agree(&route.pose, &found.pose))
        };
        let Some(Route { closures, .. }) = contradiction(graph) else { return true };
        let supports = closures.iter().filter_map(|closure| Some((*self.support.get(closure)?, *closure)));
        let is_outweighed =
            |&(support, _): &(usize, Closure)| support < proof.dissenting || proof.refuting >= REFUTING_NODES;
        let Some((_, weakest)) = supports.min().filter(is_outweighed) else { return false };
        let mut without = graph.clone();
        without.cut(&edges_of(graph, weakest));
        without.optimise(&without.members(without[found.node].piece), Constraints::default());
        if contradiction(&without).is_some() {
            return false;
        }
        debug!("map: {weakest:?} is taken back, as {} nodes contradict it", proof.dissenting);
        *graph = without;
        self.give_up(weakest);
        true
    }

    fn give_up(&mut self, closure: Closure) {
        self.taken_back += usize::from(self.support.remove(&closure).is_some() && closure.is_place());
    }
}

fn most_convincing<'a>(matches: impl Iterator<Item = &'a Match>) -> Option<Match> {
    matches.filter(|found| found.is_convincing).max_by_key(|found| found.evidence).cloned()
}

/// The way through the graph that spares a match its proof, if there is one.
pub fn sure_route(graph: &Graph, found: &Match) -> Option<Route> {
    Paths::new(graph, found.node).near_route_from(found.keyframe, 2 * NEAR_NODES).filter(|route| {
        spread_m(&route.pose) < SURE_SPREAD_M && route.edges <= MAX_SURE_EDGES && agree(&route.pose, &found.pose)
    })
}

fn accept(graph: &mut Graph, found: &Match, closure: Option<Closure>, outcome: &mut Outcome) {
    graph.link(found.keyframe, found.node, Edge { pose: found.pose, closure });
    outcome.edges += 1;
    outcome.covered.extend(found.is_covering.then_some(found.node));
}

fn edges_of(graph: &Graph, closure: Closure) -> Vec<[NodeId; 2]> {
    graph.edges().filter(|(_, edge)| edge.closure == Some(closure)).map(|(ends, _)| ends).collect()
}
