# The gender gap in a file of draws, by R's survey package and Rubin's rules.
# Rscript against_survey.R DRAWS.csv DESIGN
suppressMessages(library(survey))
options(survey.lonely.psu = "adjust")
arguments <- commandArgs(TRUE)
draws <- read.csv(arguments[1])

design <- switch(arguments[2],
  zones = {
    factors <- sapply(unique(draws$JKCZONE), function(zone) ifelse(draws$JKCZONE == zone, 2 * draws$JKCREP, 1))
    svrepdesign(data = draws, weights = ~TOTWGT, repweights = factors * draws$TOTWGT, type = "other",
                scale = 1, rscales = 1, mse = TRUE)
  },
  fay = svrepdesign(data = draws, weights = ~W_FSTUWT, repweights = "W_FSTR[0-9]+", type = "Fay",
                    rho = 0.5, mse = TRUE),
  strata = svydesign(~IDSCHOOL, strata = ~JKCZONE, weights = ~TOTWGT, data = draws, nest = TRUE)
)

fits <- lapply(grep("^pv", names(draws), value = TRUE), function(pv) svyglm(reformulate("female", pv), design))
gaps <- sapply(fits, function(fit) coef(fit)[["female"]])
within <- mean(sapply(fits, function(fit) vcov(fit)["female", "female"]))
cat(sprintf("%.12f %.12f\n", mean(gaps), sqrt(within + (1 + 1 / length(gaps)) * var(gaps))))
