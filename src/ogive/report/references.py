"""The works that the methods paragraph cites."""

_WORKS = {
    "Andrich, 1978": "Andrich, D. (1978). A rating formulation for ordered response categories. "
    "Psychometrika, 43, 561–573.",
    "Barton & Lord, 1981": "Barton, M. A., & Lord, F. M. (1981). An upper asymptote for the "
    "three-parameter logistic item-response model (Research Report 81-20). Educational Testing "
    "Service.",
    "Benjamini & Hochberg, 1995": "Benjamini, Y., & Hochberg, Y. (1995). Controlling the false "
    "discovery rate: A practical and powerful approach to multiple testing. Journal of the Royal "
    "Statistical Society, Series B, 57, 289–300.",
    "Birnbaum, 1968": "Birnbaum, A. (1968). Some latent trait models and their use in inferring an "
    "examinee's ability. In F. M. Lord & M. R. Novick, Statistical theories of mental test scores. "
    "Addison-Wesley.",
    "Bock, 1972": "Bock, R. D. (1972). Estimating item parameters and latent ability when "
    "responses are scored in two or more nominal categories. Psychometrika, 37, 29–51.",
    "Bock & Aitkin, 1981": "Bock, R. D., & Aitkin, M. (1981). Marginal maximum likelihood "
    "estimation of item parameters: Application of an EM algorithm. Psychometrika, 46, 443–459.",
    "Bock and Mislevy (1982": "Bock, R. D., & Mislevy, R. J. (1982). Adaptive EAP estimation of "
    "ability in a microcomputer environment. Applied Psychological Measurement, 6, 431–444.",
    "Cai & Monroe, 2014": "Cai, L., & Monroe, S. (2014). A new statistic for evaluating item "
    "response theory models for ordinal data (CRESST Report 839). University of California, Los "
    "Angeles.",
    "Chen & Thissen, 1997": "Chen, W.-H., & Thissen, D. (1997). Local dependence indexes for item "
    "pairs using item response theory. Journal of Educational and Behavioral Statistics, 22, "
    "265–289.",
    "De Boeck, 2008": "De Boeck, P. (2008). Random item IRT models. Psychometrika, 73, 533–559.",
    "Glas, 1998": "Glas, C. A. W. (1998). Detection of differential item functioning using "
    "Lagrange multiplier tests. Statistica Sinica, 8, 647–667.",
    "Holm, 1979": "Holm, S. (1979). A simple sequentially rejective multiple test procedure. "
    "Scandinavian Journal of Statistics, 6, 65–70.",
    "Linacre, 1989": "Linacre, J. M. (1989). Many-facet Rasch measurement. MESA Press.",
    "Masters, 1982": "Masters, G. N. (1982). A Rasch model for partial credit scoring. "
    "Psychometrika, 47, 149–174.",
    "Maydeu-Olivares & Joe, 2006": "Maydeu-Olivares, A., & Joe, H. (2006). Limited information "
    "goodness-of-fit testing in multidimensional contingency tables. Psychometrika, 71, 713–732.",
    "McDonald, 1999": "McDonald, R. P. (1999). Test theory: A unified treatment. Erlbaum.",
    "Minka, 2001": "Minka, T. P. (2001). Expectation propagation for approximate Bayesian "
    "inference. In Proceedings of the Seventeenth Conference on Uncertainty in Artificial "
    "Intelligence (pp. 362–369). Morgan Kaufmann.",
    "Muraki, 1992": "Muraki, E. (1992). A generalized partial credit model: Application of an EM "
    "algorithm. Applied Psychological Measurement, 16, 159–176.",
    "Orlando & Thissen, 2000": "Orlando, M., & Thissen, D. (2000). Likelihood-based item-fit "
    "indices for dichotomous item response theory models. Applied Psychological Measurement, 24, "
    "50–64.",
    "Rasch, 1960": "Rasch, G. (1960). Probabilistic models for some intelligence and attainment "
    "tests. Danish Institute for Educational Research.",
    "Rubin, 1976": "Rubin, D. B. (1976). Inference and missing data. Biometrika, 63, 581–592.",
    "Samejima, 1969": "Samejima, F. (1969). Estimation of latent ability using a response pattern "
    "of graded scores (Psychometric Monograph No. 17). Psychometric Society.",
    "Varin et al., 2011": "Varin, C., Reid, N., & Firth, D. (2011). An overview of composite "
    "likelihood methods. Statistica Sinica, 21, 5–42.",
    "Viechtbauer, 2005": "Viechtbauer, W. (2005). Bias and efficiency of meta-analytic variance "
    "estimators in the random-effects model. Journal of Educational and Behavioral Statistics, 30, "
    "261–293.",
    "Yen, 1984": "Yen, W. M. (1984). Effects of local item dependence on the fit and equating "
    "performance of the three-parameter logistic model. Applied Psychological Measurement, 8, "
    "125–145.",
}
_OF_MODELS = {
    "rasch": "Rasch, 1960",
    "2pl": "Birnbaum, 1968",
    "3pl": "Birnbaum, 1968",
    "4pl": "Barton & Lord, 1981",
    "pcm": "Masters, 1982",
    "gpcm": "Muraki, 1992",
    "rsm": "Andrich, 1978",
    "graded": "Samejima, 1969",
    "nominal": "Bock, 1972",
}


def model_source(name: str) -> str | None:
    return _OF_MODELS.get(name)


def references(paragraph: str) -> list[str]:
    return [work for citation, work in _WORKS.items() if f"{citation})" in paragraph]
