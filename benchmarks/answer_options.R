# Rscript answer_options.R FOLDER ITEMTYPE
# Reads answers.csv and ogive's exported.csv. Writes mirt's results under those values, and
# then under its own estimates.
suppressMessages(library(mirt))
arguments <- commandArgs(TRUE)
setwd(arguments[1])
type <- arguments[2]
answers <- read.csv("answers.csv")

write_results <- function(fit, name) {
  writeLines(format(extract.mirt(fit, "logLik"), digits = 12), paste0(name, "_loglik.txt"))
  curves <- probtrace(fit, matrix(seq(-3, 3, 1)))
  write.csv(data.frame(probability = c(curves)), paste0(name, "_curves.csv"), row.names = FALSE)
  scores <- fscores(fit, response.pattern = answers[1:200, ], quadpts = 201, theta_lim = c(-8, 8))
  write.csv(scores[, c("F1", "SE_F1")], paste0(name, "_scores.csv"), row.names = FALSE)
}

exported <- read.csv("exported.csv")
values <- mirt(answers, 1, type, pars = "values")
for (row in which(values$class != "GroupPars")) {
  values$value[row] <- exported[exported$item == values$item[row], values$name[row]]
}
values$est <- FALSE
write_results(mirt(answers, 1, type, pars = values, verbose = FALSE), "exported")

own <- mirt(answers, 1, type, verbose = FALSE, TOL = if (type == "nominal") 1e-4 else 1e-2)
items <- data.frame(item = names(answers), coef(own, simplify = TRUE)$items, itemtype = type)
write.csv(items, "own.csv", row.names = FALSE)
write_results(own, "own")
