"""The report's terms. Each is explained once, below the first passage that uses it."""

import re

# By term: how it appears in a sentence or a heading, and what it means.
_TERMS = {
    "θ": ("θ", "theta, the trait that the items measure"),
    "SD": (
        r"\bSDs?\b",
        "a standard deviation, the usual spread; a size in SD uses that of the persons",
    ),
    "SE": (r"\bSE\b", "a standard error, the usual size of an estimate's chance error"),
    "95% interval": (r"95% (interval|low)", "the range of true values that agree with the data"),
    "Clear": (r"\bclear(ly)?\b", "beyond chance, allowing for the number of comparisons made"),
    "Wave": (r"\b[Ww]aves?\b", "an occasion of measurement"),
    "Anchor": (r"\b[Aa]nchors?\b", "an item shared by waves or groups, which links their scales"),
    "Drift": (r"\b[Dd]rift", "an item's becoming harder or easier over time at equal θ"),
    "DIF": (
        r"\bDIF\b",
        "differential item functioning: groups answer an item differently at equal θ",
    ),
    "Released": (
        r"\b[Rr]elease",
        "allowed to differ between waves or groups, so that it no longer links them",
    ),
    "Severity": (r"\b[Ss]everit", "how much lower than the average rater a rater marks, in θ"),
    "Halo": (r"\b[Hh]alo\b", "a rater's overall impression, which colours every criterion"),
    "Discord": (r"\b[Dd]iscord\b", "a rater's disagreement with others over that expected"),
    "Criterion": (r"\b[Cc]riteri(on|a)\b", "an item on which raters mark"),
    "Key": (r"\b[Kk]ey\b", "the option that is scored as right"),
    "Testlet": (r"\b[Tt]estlet", "a set of items that share something besides θ, such as a text"),
    "Feature": (r"\b[Ff]eatures?\b", "a known property of an item, such as its format"),
    "Difficulty": (r"\b[Dd]ifficult(y|ies)\b", "where an item lies on the scale of θ"),
    "Converge": (r"\bconverge", "to reach the best estimates, so that more steps change nothing"),
    "Reliability": (
        r"\b[Rr]eliability",
        "the share of the variance of θ that the scores capture, from 0 to 1",
    ),
    "Factor": (
        r"\bfactors?\b",
        "one of several traits; an item marks it if it loads 0.3 or more on it",
    ),
    "Loading": (
        r"\b[Ll]oadings?\b",
        "how strongly an item depends on a trait; standardised, about −1 to 1",
    ),
    "Slope": (r"\b[Ss]lopes?\b", "of an item, how sharply its answers follow θ"),
    "Logit": (r"\blogits?\b", "a unit of log odds: 0.4 turns a chance of 50% into 60%"),
    "Prior": (r"\b[Pp]riors?\b", "an assumption about likely values, which steadies an estimate"),
    "RMSEA": ("RMSEA", "the model's misfit per degree of freedom; 0 is perfect"),
    "CFI": (r"\bCFI\b", "how much of the items' relations the model explains; 1 is perfect"),
    "TLI": (r"\bTLI\b", "the CFI, with a penalty for parameters"),
    "SRMSR": ("SRMSR", "the typical error in the correlation of two items"),
    "RMSD": ("RMSD", "the typical gap between an item's observed and fitted proportions"),
    "Infit, outfit": (
        r"\b([Ii]n|[Oo]ut)fit\b",
        "noise in the answers over that expected, ideally 1; outfit weighs surprises more",
    ),
    "S-X²": ("S-X²", "a test of an item's answers at each sum score"),
    "Q3": (r"\bQ3\b", "the correlation of what θ leaves unexplained in two answers, ideally 0"),
    "χ²": ("χ²", "a test statistic, which is about its df if there is nothing to find"),
    "F": (
        r"(?<![\w-])F(?![\w-])",
        "a test statistic, which is about 1 if there is nothing to find",
    ),
    "df": (r"\bdf\b", "degrees of freedom"),
    "p": (r"(?<![\w-])p(?![\w-])", "the chance of so large a result if there were nothing to find"),
    "q": (r"(?<![\w-])q(?![\w-])", "a p-value adjusted for testing many items"),
    "z": (
        r"(?<![\w-])z(?![\w-])",
        "a departure in standard errors; beyond ±2 is more than chance usually gives",
    ),
    "n": (r"(?<![\w-])n(?![\w-])", "the number of persons or answers"),
    "R squared": ("R squared", "the share of the variance that the regression explains"),
    "R-hat": ("R-hat", "how far the sampler's chains disagree; 1 is not at all"),
    "Information": (
        r"\b[Ii]nformation\b",
        "how precisely answers measure θ: the error is 1 over its root",
    ),
    "EAP": ("EAP", "a person's score as the mean θ of those with the same answers"),
    "Alpha": (r"\bAlpha\b", "Cronbach's reliability of the sum of the answers"),
    "Omega": (r"\bOmega\b", "McDonald's reliability, from the standardised loadings"),
    "ECV": (r"\bECV\b", "the share of the items' common variance that a factor explains"),
    "ETS class": (
        "ETS class",
        "the size of an item's shift: A is negligible, B moderate and C large",
    ),
    "AIC, BIC": (r"\b[AB]IC\b", "criteria for comparing models of the same data; lower is better"),
}


class Glossary:
    """For one page, read from the top."""

    def __init__(self) -> None:
        self._unexplained = dict(_TERMS)

    def new_terms(self, *passages: str) -> list[tuple[str, str]]:
        """Those first used here, in order of use, and then θ if their meanings bring it in."""
        text = " | ".join(passages)
        uses = {term: re.search(own[0], text) for term, own in self._unexplained.items()}
        terms = [term for _, term in sorted((use.start(), t) for t, use in uses.items() if use)]
        found = [(term, self._unexplained.pop(term)[1]) for term in terms]
        return found + (self.new_terms("θ") if any("θ" in own for _, own in found) else [])
