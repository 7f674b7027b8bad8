// One step of the filter and of Viterbi for each reading, with nothing kept on disk.
// Returns a function from a machine's name and its reading to the estimate.
module.exports = function machines({ states, means, sd, transitions, window }) {
  const size = states.length;
  const logTransitions = transitions.map((row) => row.map(Math.log));
  const known = new Map();

  const fresh = () => ({
    belief: new Array(size).fill(1 / size),
    scores: new Array(size).fill(0),
    origins: new Uint8Array(window * size),
    readings: 0,
  });

  return (name, load) => {
    if (!known.has(name)) known.set(name, fresh());
    const machine = known.get(name);
    const weights = [];
    const scores = [];
    const row = (machine.readings++ % window) * size;
    let total = 0;
    for (let to = 0; to < size; to++) {
      const logLikelihood = -0.5 * ((load - means[to]) / sd) ** 2;
      let predicted = 0;
      let best = -Infinity;
      for (let from = 0; from < size; from++) {
        predicted += machine.belief[from] * transitions[from][to];
        const arrival = machine.scores[from] + logTransitions[from][to];
        if (arrival > best) {
          best = arrival;
          machine.origins[row + to] = from;
        }
      }
      weights.push(predicted * Math.exp(logLikelihood));
      scores.push(best + logLikelihood);
      total += weights[to];
    }
    machine.belief = weights.map((weight) => weight / total);
    machine.scores = scores;
    const decoded = states[scores.indexOf(Math.max(...scores))];
    return { decoded, probabilities: machine.belief, readings: machine.readings };
  };
};
