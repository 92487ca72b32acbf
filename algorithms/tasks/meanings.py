"""The metrics of the dictionary tasks, as pages define them."""

MEANINGS = {
    "error": "The squared length of what a code misses of a held-out sample, on average. Each "
    "site's model is tried on the samples of all sites, or at a real site on its own.",
    "own_error": "The error of each site's model on its own held-out samples, on average. "
    "For a classifier it is the share that are classified wrongly.",
    "own_error_adapted": "The same for the model that each site chose at home.",
    "paper_error": "The review's measure: the length of what a sparse code misses of a site's own "
    "training samples, over the dimension.",
    "recovery": "The share of the true atoms that a learned atom matches, at |cos| above 0.99.",
    "unused_atoms": "How many atoms no held-out sample uses. With few such samples it overstates.",
    "disagreement": "The largest distance of a live site's dictionary from the sites' mean, "
    "relative to the size of that mean. It is 0 when all sites hold the same.",
    "disagreement_with_crashed": "The disagreement if crashed sites count too, as they last were.",
    "distance_to_centralized": "The mean sine of the angle between an atom and its partner in the "
    "centralized baseline, at the furthest site. It is 0 for the same atoms in any order.",
    "accuracy": "The share of held-out samples that are classified rightly.",
    "detection": "For each class, the share of its held-out samples that are classified rightly.",
    "lowest_detection": "For each class, the detection rate of the worst site.",
    "highest_detection": "For each class, the detection rate of the best site.",
    "psnr": "The peak signal-to-noise ratio of the denoised image, in dB, as a mean over at most "
    "`evaluation.sites` sites.",
    "noisy_psnr": "The peak signal-to-noise ratio of the image before denoising, in dB.",
    "staleness_s": "The mean age, in seconds, of what a site holds from its neighbours.",
    "lag_s": "How many seconds a site is behind its stream of samples.",
    "epsilon_spent": "How much of the privacy budget, epsilon, a site has used.",
    "c1": "The theorem's P1: how near an unused atom comes to entering a code.",
    "c2": "The theorem's P2: the least squared singular value of the atoms of any possible code.",
    "c3": "The theorem's P3: the largest ratio of second to first eigenvalue in an atom's update.",
    "largest_support": "The most atoms that any code used.",
    "c2_coverage": "The share of the sets of atoms that were tried for c2.",
}
