# One job's point estimate, as a user's script would get it: Rscript with_ordinal.R DATA.csv FORMULA NODES TESTS
library(ordinal)
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1], stringsAsFactors = TRUE)
formula <- as.formula(arguments[2])
response <- all.vars(formula)[1]
data[[response]] <- ordered(data[[response]])

mixed <- grepl("|", arguments[2], fixed = TRUE)
fit <- if (mixed) clmm(formula, data = data, nAGQ = as.integer(arguments[3])) else clm(formula, data = data)
print(tail(coef(summary(fit)), 6))
if (mixed) print(VarCorr(fit))
if (as.logical(arguments[4])) print(list(drop1(fit, test = "Chisq"), nominal_test(fit)))
cat(sprintf('{"log_likelihood": %.6f}\n', logLik(fit)))
