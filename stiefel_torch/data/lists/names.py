"""What the columns of a list are called, as patterns of `files.names.plain` names, and what their cells may say."""

START = r"(mbr)?start(date|time|dt)?|from(date)?|begin(date)?|(scon)?indate|added|date(first)?added|(纳入|开始)日期"
END = r"(mbr)?end(date|time|dt|ing)?|to(date)?|thru|(scon)?outdate|removed|dateremoved|(剔除|结束)日期"
AS_OF = r"(asof|report|holdings?|position|valuation|日期)?date(time)?|asof|日期"
LIST_DATE = rf"{AS_OF}|(trade|rebalance|effective|update|cal)(date|dt)|day|year|month|ym|yyyymm|period"
OWNER = r"(index|universe|benchmark|fund|portfolio|strategy|acc(oun)?t)(code|name|id|number|no)?|gvkeyx|indno|指数.*"
CURRENCY = r"currency(primary)?|ccy|币种"
GROUP = (
    r"groups?",
    r".*sector(name)?",
    r"(?!.*weight).*(sector|一级|l1name).*",
    r"industry(group)?",
    r"(?!.*weight).*(industry|行业|gics).*",
)

WEIGHT = r"(index|portfolio|current|i)?weights?(pct|percent(age)?)?|wt|权重.*|持仓占比"
WEIGHT += r"|(pct|percent)?of(acct|account|portfolio|nav)"
VALUE = r"(market|mkt|current|position|total)?val(ue)?|mv|(持仓|最新|参考)?市值"
SHARES = r"shares(held)?|(share)?(qty|quantity)|units|(持仓|持有|证券)?数量|股[票份]余额"
HELD = r"held|holdings?|positions?|w|alloc(ation)?|exposure|size|(column)?\d+"  # weights, if fractions
PRICE = r"(last|market|mkt|current|close|closing|share)?price|last|close|(最新|当前|现|市)价"
SIDE = r"side|direction|longshort|ls|方向"

# Known to say nothing of who is listed, or of how much is held.
NAMES = r".*(name|description|名称|简称)|security|company|exchange|currency|ccy|cik|identifier|founded|comments?|notes?"
ABOUT = rf"{NAMES}|.*(sector|industry|行业|location|country|region|交易所|交易市场).*"
ABOUT_HOLDINGS = rf"{ABOUT}|rank|trade|mult|.*(cost|gain|loss|pn?l|change|chng|yield|dividend|reinvest|rating|price).*"
ABOUT_HOLDINGS += r"|notional.*|fxrate|marketcurrency|.*(成本|盈亏|可卖|可用|冻结).*"
KINDS = r"(asset|security|product)?(type|class|category)"  # which may divide the rows, as stocks and funds

SIGNS = {"long": 1, "l": 1, "buy": 1, "多": 1, "short": -1, "s": -1, "sell": -1, "空": -1}
FLAGS = r"[01lsxyn多空]|yes|no|true|false|in|out|(in)?active|delisted|current|former|open|closed|lot"
FLAGS += r"|(long|short|buy|sell|opt(ion)?|fut(ure)?|call|put)s?( .*)?|bought|sold|bot|sld|.*([买卖调][入出]|纳入|剔除)"
FLAGS += r"|add(ed|ition)?|remov(ed?|al)|delet(ed?|ion)|drop(ped)?|join(ed)?|le(ave|ft)|exit(ed)?"
OPEN_END = r"(?i)present|current|now|至今"
CASH = (
    r"(usd|eur|gbp|chf|jpy|cny|inr|hkd|cad|aud)(cash)?|(total|settled)?cash(and|cash|bal|equiv|usd|$).*|pendingactivity"
)
CASH += r"|现金|可用资金"
TOTAL = r".*totals?|total(portfolio|account|market|net|value).*|sum|nav|net(liq|asset).*|.*[合总小]计|总资产"

# Codes for an exchange, before or after a ticker. China's decide which stock a number is.
CHINESE_EXCHANGES = {"sh": "sh", "ss": "sh", "xshg": "sh", "sz": "sz", "xshe": "sz", "bj": "bj"}
AMERICAN_EXCHANGES = r"u[snw](?:\.equity)?|oq|[no]"
OTHER_EXCHANGES = rf"{AMERICAN_EXCHANGES}|ln(?:\.equity)?|ns|bo|hk|to|ax|pa|de|ks|[lt]"
