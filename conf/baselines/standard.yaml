# The methods beside the link in every table. An entry takes these keys:
#   selector, codebook, reconstructor: an option of that group, or `link` for the link's own part.
#     The defaults are the link's selector and no reconstructor. With another selector, the default
#     codebook is the link's if that is untrained and serves beamformed ports, and otherwise type2.
#   run: a trained run's folder, in place of the three parts.
#   name: what tables call it.
#   set: values for the keys of its parts, or for those that they take, such as ports.count.
#   like: keys that take the link's value; by default [codebook.rank].
#   best_of: lists of values, of which validation samples choose the best.
#   within_payload: keep to the largest report that the link sent.
#   beside: a class name; the entry stands only beside a link with such a part.
#   follows: another entry; to drop that one drops this one too.
#   fit_samples: fit on only the first so many training samples, which is enough for a mean power.
#   other_search: its UE has the other search that a phone may have; only under hard conditions.
#   mean_error: where the link gives the precoder an error covariance, a second row gives it this
#     baseline's mean one, from validation samples.
no_reconstructor: {selector: link, codebook: link, mean_error: true}
other_ue: {selector: link, codebook: link, reconstructor: link, other_search: true}
other_ue_no_reconstructor:
  {selector: link, codebook: link, other_search: true, mean_error: true, beside: Decoder, follows: other_ue}
strongest: {selector: strongest}
paired: {selector: paired}
static: {selector: static, fit_samples: 10240}
wiener: {selector: wiener, fit_samples: 10240}
oracle: {selector: oracle}
oracle_downlink: {selector: oracle_downlink}
periodogram: &covariance
  selector: periodogram
  reconstructor: lmmse
  like: [selector.ue, selector.beamforming]
  beside: CovarianceSelector
  fit_samples: 10240
static_eigen: {<<: *covariance, selector: static_eigen}
strongest_type2: {selector: strongest, codebook: type2, follows: strongest}
paired_type2: {selector: paired, codebook: type2, follows: paired}
dft: &beams {selector: antennas, codebook: dft, like: [codebook.bits], beside: BeamCodebook}
rvq: {<<: *beams, codebook: rvq}
grassmannian: {<<: *beams, codebook: grassmannian}
rel16:
  selector: antennas
  codebook: rel16
  best_of: {codebook: {param_combination: [1, 2, 3, 4, 5, 6, 7, 8], r: [1, 2]}}
  within_payload: true
  mean_error: true
